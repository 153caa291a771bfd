/* pool.h: what the API asks of pools, which are Google's PersistentResources.
 *
 * Threads: any, inside the caller's transaction. Call control_wake after committing a change. Each
 * `operation` is the name of one that has just begun, and that the control loop will end. */
#pragma once
#include "platform/control/pool/record.h"
#include "platform/control/reconciler.h"

#define POOLS_IN_A_PROJECT 100

extern const struct reconciler pool_reconciler, pool_warmth_reconciler;

/* Stores a resource that has passed shapes_check. `options` (options.h) may be NULL. Refuses one
 * that could never fit the site or the project's quota. */
MUST_USE bool pool_create(const struct yard *yard, struct txn *t, const struct submitter *by,
                          json_t *resource, const json_t *options, const char *operation,
                          struct err *err);

/* `updated` has passed shapes_check too. Running jobs go on, and waiting ones fail if it no longer
 * has their machines. */
MUST_USE bool pool_update(const struct yard *yard, struct txn *t, struct pool_record *p,
                          json_t *updated, const char *operation, struct err *err);

/* Running jobs go back to the queue, and all that is warm is made anew. */
MUST_USE bool pool_reboot(const struct yard *yard, struct txn *t, struct pool_record *p,
                          const char *operation, struct err *err);

/* Cancels its jobs. */
MUST_USE bool pool_delete(const struct yard *yard, struct txn *t, struct pool_record *p,
                          const char *operation, struct err *err);

MUST_USE bool pool_set_options(const struct yard *yard, struct txn *t, const struct submitter *by,
                               struct pool_record *p, const json_t *changes, struct err *err);

/* What Google's message has no place for: its room, its jobs and what is warm. A new object. A
 * transaction that only reads will do. */
json_t *pool_describe(const struct yard *yard, struct txn *t, const struct pool_record *p);
