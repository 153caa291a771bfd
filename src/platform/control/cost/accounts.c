#include "platform/control/cost/accounts.h"

#include <stdlib.h>

#include "platform/control/training/steps.h"
#include "platform/db/resources.h"

/* `resource` may be NULL. */
static int64_t open_account(struct txn *t, int64_t project, const char *kind, const char *name,
                            const char *user, const json_t *resource)
{
    char *labels = json_dumps(json_object_get(resource, "labels"), JSON_COMPACT | JSON_SORT_KEYS);
    struct cursor c =
        sql_query(t,
                  "INSERT INTO accounts (project, kind, name, user, labels, display_name) "
                  "VALUES (?, ?, ?, ?, ifnull(?, '{}'), ?) "
                  "ON CONFLICT DO UPDATE SET display_name = excluded.display_name RETURNING id",
                  sql_int(project), sql_text(kind), sql_text(path_name(name)), sql_text(user),
                  sql_text(labels), sql_text(json_get_string(resource, "displayName")));
    free(labels);
    int64_t id = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    sql_finish(c);
    return id;
}

static const char *kind_of(const struct workload *w, const json_t *owner)
{
    if (w->kind->is_service)
        return "endpoint";
    if (strstr(w->owner, "/batchPredictionJobs/"))
        return "batch";
    return json_object_get(json_object_get(owner, "labels"), PIPELINE_LABEL) ? "pipeline" : "job";
}

/* Replicas come and go, so they share their endpoint's account. */
static struct path name_of_payer(const struct workload *w, const json_t *owner)
{
    const char *collection = strstr(w->owner, "/servingReplicas/");
    return collection ? path_format("%.*s/endpoints/%s", (int)(collection - w->owner), w->owner,
                                    json_get_string(owner, "endpointId"))
                      : path_format("%s", w->owner);
}

int64_t account_of_workload(struct txn *t, const struct workload *w)
{
    struct cursor c = sql_query(t, "SELECT account FROM workloads WHERE id = ?", sql_int(w->id));
    if (cursor_next(&c) && cursor_int(&c, 0))
        return cursor_int(&c, 0);
    if (w->asked.millicpus == 0)
        return 0;
    struct err absent;
    json_t *owner = resource_get(t, w->owner, &absent);
    struct path name = name_of_payer(w, owner);
    json_t *payer = w->kind->is_service ? resource_get(t, name.text, &absent) : json_incref(owner);
    int64_t id =
        open_account(t, w->project.number, kind_of(w, owner), name.text, w->submitter, payer);
    sql_run(t, "UPDATE workloads SET account = ? WHERE id = ?", sql_int(id), sql_int(w->id));
    json_decref(payer);
    json_decref(owner);
    return id;
}

int64_t account_of_pool(struct txn *t, int64_t project, const char *name, const json_t *pool)
{
    struct cursor c = sql_query(t, "SELECT submitter FROM pools WHERE name = ?", sql_text(name));
    return open_account(t, project, "pool", name, cursor_next(&c) ? cursor_text(&c, 0) : "", pool);
}
