/* quota.h: the most that a project may use at once: the site's defaults, and what its admins have
 * set for the project. The queue enforces all but `predictions`, which the router does.
 *
 * Threads: any, inside a transaction. After a change, touch the project's endpoints, and call
 * control_sync. */
#pragma once
#include "platform/db/projects.h"
#include "platform/executor/accelerators.h"
#include "platform/scheduler/amount.h"

#define QUOTA_NONE INT64_MAX /* no limit */

struct yard;

/* Limits, or a project's use of them. */
struct quota {
    int64_t millicpus, memory_bytes;
    int64_t jobs;        /* that run */
    int64_t replicas;    /* of deployed models */
    int64_t predictions; /* requests that are being answered, or wait for a replica */
    int64_t accelerators[ACCELERATOR_KINDS];
};

struct quota quota_limits(struct txn *t, const struct yard *yard, int64_t project);
/* The same as the scheduler counts. */
struct amount quota_of(struct txn *t, const struct yard *yard, const struct project *project);

struct quota_text {
    char text[96];
};

/* Which quota leaves no room for `need` beside `use`: "the project's quota (replicas=2)", or "". */
struct quota_text quota_in_the_way(struct txn *t, const struct yard *yard,
                                   const struct project *project, struct amount need,
                                   struct amount use);

/* A new array of {"name", "limit", "use", "isSet"}, in the names' units, with a null for no limit.
 * It leaves out the accelerators that the site lacks, unless they have a limit. */
json_t *quota_describe(struct txn *t, const struct yard *yard, const struct project *project);

/* From the `quotas` section of the configuration, which may be NULL. */
MUST_USE bool quota_read_defaults(const json_t *section, struct quota *defaults, struct err *err);

/* One member of a quota, as people know it. */
struct quota_metric {
    const char *name; /* cpus, memory_gib, jobs, replicas, predictions, or an accelerator's */
    size_t offset;
    int64_t unit; /* how many of the member's units make one of the name's */
};

#define QUOTA_METRICS (5 + ACCELERATOR_KINDS)

struct quota_metric quota_metric(int index);
/* Fails with INVALID_ARGUMENT, and the nearest match. */
MUST_USE bool quota_find_metric(const char *name, struct quota_metric *metric, struct err *err);
int64_t quota_get(const struct quota *quota, struct quota_metric metric);

/* `limit` is a number in the name's units, or "unlimited". NULL goes back to the default. */
MUST_USE bool quota_set(struct txn *t, int64_t project, struct quota_metric metric,
                        const json_t *limit, struct err *err);
bool quota_is_set(struct txn *t, int64_t project, struct quota_metric metric);
