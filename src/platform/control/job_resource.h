/* job_resource.h: what all of Google's kinds of job have alike: a JobState, times and an error.
 * Threads: any. */
#pragma once
#include "platform/control/workload.h"

void job_resource_show(json_t *job, const struct progress *progress);

/* Fails with FAILED_PRECONDITION if the job has ended. */
MUST_USE bool job_resource_cancel(struct txn *t, const struct workload_kind *kind, const char *name,
                                  struct err *err);

/* Drops what is kept beside the resource. Fails with FAILED_PRECONDITION unless the job has ended.
 */
MUST_USE bool job_resource_forget(struct txn *t, const json_t *job, struct err *err);
