/* holds.h: the jobs that spent hard budgets keep from running. Endpoints' replicas are never held.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/cost/budget.h"
#include "platform/control/yard.h"

struct holds;

struct holds *holds_load(struct txn *t); /* NULL if there are none */
void holds_free(struct holds *holds);

/* Why a job may not start, as sentences that last as long as `holds`; or NULL. */
const char *holds_reason(const struct holds *holds, struct txn *t, int64_t project,
                         int64_t workload);

/* Records whether the budget holds, and evicts the jobs that it does. Returns whether the queue
 * has anything new to act on. */
bool holds_apply(struct txn *t, const struct yard *yard, struct budget *b, bool is_holding);
