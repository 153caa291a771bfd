#include "platform/access/isolation.h"

bool isolation_holds(struct txn *t, int64_t project_number)
{
    struct cursor c =
        sql_query(t, "SELECT 1 FROM isolated_projects WHERE project = ?", sql_int(project_number));
    return cursor_next(&c);
}

void isolation_set(struct txn *t, int64_t project_number, bool is_isolated)
{
    if (is_isolated)
        sql_run(t, "INSERT OR IGNORE INTO isolated_projects VALUES (?)", sql_int(project_number));
    else
        sql_run(t, "DELETE FROM isolated_projects WHERE project = ?", sql_int(project_number));
}

bool isolation_permits_tunnel(struct txn *t, const struct caller *caller, struct err *err)
{
    return !caller->only_project || !isolation_holds(t, caller->only_project) ||
           err_set(err, ERR_PERMISSION_DENIED,
                   "the project is isolated from the network, so its jobs reach only Trainyard");
}
