/* job.h: the CustomJob that runs a container step. It has the run's labels, and two of its own. */
#pragma once
#include "platform/control/kfp/step/placeholder.h"
#include "platform/control/kfp/step/record.h"

#define PIPELINE_RUN_LABEL "trainyard-pipeline-run"
#define PIPELINE_TASK_LABEL "trainyard-pipeline-task"

/* A new WorkerPoolSpec for the IR's container. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *step_pool_new(const struct placeholder_scope *scope, const json_t *container,
                               struct err *err);

/* A new job in canonical form, with a name, that runs `pool`. */
MUST_USE json_t *step_job_new(const struct step *step, const json_t *pool, struct err *err);
