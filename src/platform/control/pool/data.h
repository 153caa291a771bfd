/* data.h: keeping the objects that a pool names in the machine's memory.
 *
 * Buckets are plain files, so the page cache is the cache, and jobs gain from it however they read.
 * A chore reads the files through once a minute, which keeps them among the recently used. Nothing
 * is locked in: under pressure the kernel still gives the memory to jobs.
 *
 * Threads: any, inside a transaction, but for pool_data_step. */
#pragma once
#include "platform/control/pool/record.h"

/* Drops what the last pass found, so that the next comes at once. */
void pool_data_forget(struct txn *t, const struct pool_record *p);

/* Starts the passes that are due, and returns when the next is, in microseconds since 1970; or
 * INT64_MAX. For the control loop. */
int64_t pool_data_step(const struct yard *yard, struct txn *t);

/* A new object, or NULL before the first pass has ended:
 * {"time", "limitBytes", "prefixes": [{"uri", "files", "bytes", "cachedBytes", "problem"}]} */
json_t *pool_data_describe(struct txn *t, const struct pool_record *p);
