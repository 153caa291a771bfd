/* steps.h: a pipeline's jobs, one after another. Each is a CustomJob like any other, with the
 * pipeline's labels and two of its own. */
#pragma once
#include "platform/control/training/progress.h"

#define PIPELINE_LABEL "trainyard-pipeline"
#define STEP_LABEL "trainyard-step"

/* Submits the next job. The caller saves `p`. */
MUST_USE bool steps_begin_next(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                               struct err *err);

/* Acts on the state of the job under way, and saves or ends the pipeline. */
MUST_USE bool steps_follow(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                           struct err *err);
