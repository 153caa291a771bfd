/* journal.h: the changes that go to an experiment's or a run's context as well as to its row, so
 * that Google's SDK sees them. The rows must be up to date first (mirror.h).
 *
 * Threads: any, inside a transaction that writes. */
#pragma once
#include "platform/control/tracking/run_context.h"
#include "platform/control/tracking/tracked.h"

#define RUN_MAX_BYTES MIB /* of its context; Google's SDK could not update a larger one */

/* These two store the item and complete it. A run lies in its experiment's region, so `region` is
 * for a default experiment that has had none. */
MUST_USE bool journal_add_experiment(const struct tracker *k, const char *region,
                                     struct tracked *experiment, struct err *err);
MUST_USE bool journal_add_run(const struct tracker *k, const char *region,
                              struct tracked *experiment, struct tracked *run, struct err *err);

/* Stores a new name, or a run's status, end or job. */
MUST_USE bool journal_update(const struct tracker *k, struct tracked *item, struct err *err);

/* `params` is a list of {key, value}, or NULL. A measurement that the run has already adds nothing.
 * Fails with INVALID_ARGUMENT for a parameter that has another value. */
MUST_USE bool journal_log(const struct tracker *k, const struct tracked *run, const json_t *params,
                          const struct measurement *metrics, size_t count, struct err *err);

/* Ends the runs that a job has left RUNNING, once its processes are gone. */
void journal_close_runs(struct txn *t, const char *job, const char *status);
