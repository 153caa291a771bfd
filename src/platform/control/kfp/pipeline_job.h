/* pipeline_job.h: what the API and Schedules ask of PipelineJobs, and the reconciler that runs
 * them.
 *
 * A `job` is Google's message in canonical form. Threads: any. A call that takes a transaction runs
 * inside it; call control_wake after committing a change. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

extern const struct reconciler pipeline_job_reconciler;

/* A file that KFP has compiled, to YAML or JSON, as a new value. */
MUST_USE json_t *pipeline_job_parse_template(struct slice text, struct err *err);

/* Gives a job that has no pipelineSpec the one at its templateUri. It reads a file, so it is not
 * for the control loop, and no transaction may be open. */
MUST_USE bool pipeline_job_fetch_template(struct buckets *buckets, const struct project *project,
                                          json_t *job, struct err *err);

/* Whether it could begin. `location` is the name of the one that it would lie in, or of anything
 * there. It changes nothing. */
MUST_USE bool pipeline_job_check(struct txn *t, const struct project *project, const char *location,
                                 const json_t *job, struct err *err);

/* Checks a job that has just been stored, and begins its run. It sets fields of `job`, which the
 * caller stores again. */
MUST_USE bool pipeline_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                                 json_t *job, struct err *err);
/* For a reconciler, which acts for someone who has left: `authority` is what workload_authorise
 * gave. It stores `job`, which has its name, and writes nothing if that fails its checks. */
MUST_USE bool pipeline_job_submit(struct txn *t, const struct workload *authority, json_t *job,
                                  struct err *err);

/* May be repeated. It sets fields of `job`, and stores it. Fails with FAILED_PRECONDITION if it has
 * ended. */
MUST_USE bool pipeline_job_cancel(struct txn *t, json_t *job, struct err *err);

/* Drops what is kept beside it. Fails with FAILED_PRECONDITION unless it has ended. */
MUST_USE bool pipeline_job_forget(struct txn *t, const json_t *job, struct err *err);
