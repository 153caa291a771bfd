#include "platform/control/past_use.h"

#include <math.h>

#include "base/timestamp.h"
#include "platform/control/census.h"
#include "platform/scheduler/fair_share.h"

#define WHOLE 1e9 /* as it is stored */

void past_use_begin(struct txn *t, const struct policy *policy, const struct workload *w)
{
    if (w->kind->is_service)
        return;
    struct amount need = census_need(policy, w), site = census_site_limit(policy);
    sql_run(t, "UPDATE workloads SET share = ? WHERE id = ?",
            sql_int(llround(fair_share_of(&need, &site) * WHOLE)), sql_int(w->id));
}

double past_use_of(struct txn *t, int64_t project_number, int64_t now_us)
{
    struct cursor c =
        sql_query(t, "SELECT share, time FROM past_use WHERE project = ?", sql_int(project_number));
    if (!cursor_next(&c))
        return 0;
    return fair_share_decayed((double)cursor_int(&c, 0) / WHOLE, now_us - cursor_int(&c, 1));
}

void past_use_end(struct txn *t, const struct workload *w)
{
    if (w->phase != WORKLOAD_ACTIVE || w->kind->is_service)
        return;
    struct cursor c = sql_query(t, "SELECT share FROM workloads WHERE id = ?", sql_int(w->id));
    double share = cursor_next(&c) ? (double)cursor_int(&c, 0) / WHOLE : 0;
    int64_t now = timestamp_now();
    double use =
        past_use_of(t, w->project.number, now) + fair_share_accrued(share, now - w->phase_time_us);
    sql_run(t, "INSERT OR REPLACE INTO past_use VALUES (?, ?, ?)", sql_int(w->project.number),
            sql_int((int64_t)ceil(use * WHOLE)), sql_int(now));
}
