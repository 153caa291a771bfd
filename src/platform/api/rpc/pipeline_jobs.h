/* pipeline_jobs.h: what PipelineJobs share with the Schedules that begin them. */
#pragma once
#include "platform/api/rpc/rpc.h"

extern const struct rpc_service schedule_service;

/* Checks that the caller could do by hand what the job will, and reads its template if it has one.
 * `location` is a name in the project that the call was last allowed in. No transaction may be
 * open. */
MUST_USE bool pipeline_job_prepare(struct call *call, const char *location, json_t *job,
                                   struct err *err);
