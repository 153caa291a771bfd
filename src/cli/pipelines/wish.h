/* wish.h: the PipelineJob that a command line asks for: FILE [NAME=VALUE...] [FLAGS]. */
#pragma once
#include "cli/pipelines/verb.h"

extern const struct flag wish_flags[];

/* A new PipelineJob. If nothing names a root for its outputs, this makes the staging bucket. */
MUST_USE json_t *wish_new_job(const struct pipeline_call *call, struct err *err);
