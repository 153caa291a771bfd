/* accounts.h: what usage is charged to: a job, an endpoint or a pool, with the user and the labels
 * that it had then. An account outlives its resource.
 *
 * Threads: any, inside a write transaction. */
#pragma once
#include "platform/control/workload.h"

/* The id of its account, which is opened the first time. One that is given nothing, as when
 * it only pulls an image, has none, and gets 0. */
int64_t account_of_workload(struct txn *t, const struct workload *w);
int64_t account_of_pool(struct txn *t, int64_t project, const char *name, const json_t *pool);
