/* dispatch.h: hands an attempt to the executor. */
#pragma once
#include "platform/control/attempt.h"

/* Fills an empty roster with the workload's replicas, at the sizes that they get here. If it fails,
 * the roster is still empty. */
MUST_USE bool dispatch_outline(struct txn *t, const struct yard *yard, const struct workload *w,
                               struct roster *roster, struct err *err);

/* Starts the replicas that are absent, with that credential. Call it outside any transaction. */
MUST_USE bool dispatch_start(const struct yard *yard, const struct workload *w,
                             const struct attempt *a, const struct token *token, struct err *err);
