/* tuning_job.h: what the API asks of HyperparameterTuningJobs. Those with a transaction run inside
 * the caller's, on any thread; call control_wake after a commit. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

/* The resource holds every trial, and must fit in one answer. */
#define TUNING_MAX_TRIALS 5000
#define TUNING_MAX_VALUES 50000 /* its trials times their parameters and metrics */
#define TUNING_MAX_PARALLEL 256

extern const struct reconciler tuning_reconciler;

/* All that can be judged from the resource alone. It tidies the trialJobSpec. */
MUST_USE bool tuning_job_check(json_t *job, struct err *err);

/* Takes on a job that has passed that and has just been stored. The caller stores it again. */
MUST_USE bool tuning_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                               json_t *job, struct err *err);

/* Fails with FAILED_PRECONDITION if the job has ended. */
MUST_USE bool tuning_job_cancel(struct txn *t, const char *name, struct err *err);

/* Deletes its log and its trials' jobs. Fails with FAILED_PRECONDITION unless it has ended. */
MUST_USE bool tuning_job_forget(struct txn *t, const json_t *job, struct err *err);

/* Gives its trials their "measurements". A transaction that only reads will do. */
void tuning_job_add_measurements(struct txn *t, json_t *job);
