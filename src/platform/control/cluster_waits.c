#include "platform/control/cluster_waits.h"

#include <stdio.h>

#include "base/text.h"
#include "base/timestamp.h"

static void store(struct txn *t, const struct workload *w, int64_t since_us, const char *reason)
{
    sql_run(t,
            "UPDATE attempts SET wait_time = ?, wait_reason = ? WHERE workload = ? AND number = ?",
            sql_int(since_us), sql_text(reason), sql_int(w->id), sql_int(w->attempt_count));
}

void cluster_wait_begin(struct txn *t, struct workload *w)
{
    store(t, w, timestamp_now(), "");
    w->deadline_us = 0;
    workload_save(t, w);
}

/* From here on, it is as if the workload had become active that much later. */
static void end_wait(struct txn *t, struct workload *w, int64_t since_us)
{
    store(t, w, 0, "");
    w->phase_time_us += MAX(timestamp_now() - since_us, 0);
    w->deadline_us = w->timeout_us ? w->phase_time_us + w->timeout_us - w->time_used_us : 0;
    workload_save(t, w);
}

bool cluster_wait_follow(struct txn *t, struct workload *w, const struct attempt *a,
                         const struct gang_news *news)
{
    struct cursor c = sql_query(t,
                                "SELECT wait_time, wait_reason IS NOT ? FROM attempts "
                                "WHERE workload = ? AND number = ? AND wait_time",
                                sql_text(news->wait), sql_int(w->id), sql_int(a->number));
    if (!cursor_next(&c))
        return false;
    int64_t since_us = cursor_int(&c, 0);
    bool differs = cursor_int(&c, 1);
    if (news->has_nodes || attempt_count_in(a, REPLICA_ENDED) == a->count) {
        end_wait(t, w, since_us);
        return false;
    }
    if (differs)
        store(t, w, since_us, news->wait);
    return differs && *news->wait;
}

struct wait_reason cluster_wait_explain(struct txn *t, int64_t workload)
{
    struct wait_reason why = {""};
    struct cursor c = sql_query(
        t, "SELECT wait_reason FROM attempts WHERE workload = ? AND wait_time", sql_int(workload));
    if (!cursor_next(&c))
        return why;
    struct slice reason = cursor_bytes(&c, 0);
    reason.size =
        text_utf8_prefix((struct slice){reason.data, MIN(reason.size, sizeof why.text - 40)});
    slice_take_suffix(&reason, SLICE("."));
    snprintf(why.text, sizeof why.text, "It waits for the cluster%s%.*s.", reason.size ? ": " : "",
             (int)reason.size, reason.data);
    return why;
}

struct cursor cluster_waits_of(struct txn *t, int64_t project_number)
{
    return sql_query(t,
                     "SELECT id FROM workloads INDEXED BY workloads_active "
                     "JOIN attempts ON workload = id AND number = attempt_count "
                     "WHERE phase = 'active' AND project = ? AND wait_time ORDER BY id",
                     sql_int(project_number));
}
