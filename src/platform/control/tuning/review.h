/* review.h: what a tuning job makes of its trials so far: whether to go on, to stop or to end.
 * Threads: any, inside a write transaction. */
#pragma once
#include "platform/control/tuning/record.h"

/* Without a maxFailedTrialCount, a job fails once this many trials have, and over half of all. */
#define DEFAULT_FAILURES 5

/* Follows the trials' jobs, applies the limits, and sets the state and `due_us`. `*wanted` is how
 * many trials should start now. The caller saves. */
MUST_USE bool tuning_review(struct txn *t, struct tuning *u, size_t *wanted, struct err *err);
