/* job_checks.h: whether a CustomJobSpec, in canonical form, can run here. Failures give the path of
 * the field. */
#pragma once
#include "platform/control/workload.h"

/* `name` is the job's. */
MUST_USE bool job_check(const struct yard *yard, struct txn *t, const struct project *project,
                        const char *name, const json_t *spec, struct err *err);
MUST_USE bool job_check_timeout(const json_t *spec, int64_t *timeout_us, struct err *err);

/* Whether it lies in one of the project's buckets, which are all that a job sees. */
MUST_USE bool job_check_uri(struct txn *t, const struct project *project, const char *uri,
                            bool is_file, struct err *err);
