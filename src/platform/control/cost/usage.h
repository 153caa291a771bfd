/* usage.h: reports of what has been used, with what running tabs have come to so far.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/cost/calendar.h"
#include "platform/db/db.h"

#define USAGE_MAX_ROWS 200000

struct usage_query {
    const json_t *projects; /* an array of their numbers */
    struct days days;
    const char *by; /* project, job, user, label, label:KEY, kind or day */
    int64_t most_rows;
    const char *user, *label /* KEY=VALUE */, *kind, *job; /* each NULL, or narrows it */
};

/* New JSON, in the shapes of docs/costs.md. */
MUST_USE json_t *usage_report(struct txn *t, const struct usage_query *query, int64_t now,
                              struct err *err);
json_t *usage_of_workload(struct txn *t, int64_t workload, int64_t now);
