/* lifecycle.h: the rules by which a workload moves on: when its gang starts, stops and starts
 * again, and how it ends. They act on the database alone, inside the caller's write transaction. */
#pragma once
#include "platform/control/attempt.h"

/* For a workload with no attempt under way: ends it, or begins an attempt, or leaves it to wait for
 * its restart. One that is waiting in the queue becomes active. */
MUST_USE bool lifecycle_begin(struct txn *t, const struct yard *yard, struct workload *w,
                              struct err *err);

/* Draws the consequences of the replicas' statuses, a cancel and the time. The attempt ends only if
 * `is_log_whole`. */
MUST_USE bool lifecycle_advance(struct txn *t, const struct yard *yard, struct workload *w,
                                struct attempt *a, bool is_log_whole, struct err *err);
