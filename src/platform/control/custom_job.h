/* custom_job.h: what the API asks of CustomJobs. Each runs inside the caller's write transaction,
 * on any thread; call control_wake after its commit. */
#pragma once
#include "platform/access/access.h"
#include "platform/control/control.h"
#include "platform/schema/rules.h"

extern const struct field_rule custom_job_rules[];

struct submitter {
    const struct project *project;
    const struct access *access;
    const struct caller *caller;
};

/* Checks a job that has just been stored, and queues it. It sets fields of `job`, which the caller
 * stores again. */
MUST_USE bool custom_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                               json_t *job, struct err *err);

/* Fails with FAILED_PRECONDITION if the job has ended. */
MUST_USE bool custom_job_cancel(struct txn *t, const char *name, struct err *err);

/* Drops what is kept beside the resource. Fails with FAILED_PRECONDITION unless the job has ended.
 */
MUST_USE bool custom_job_forget(struct txn *t, const json_t *job, struct err *err);

bool custom_job_has_ended(const json_t *job);
