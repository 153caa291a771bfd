/* pipeline.h: what the API asks of TrainingPipelines, and the reconciler that runs them. Each call
 * runs inside the caller's write transaction, on any thread; call control_wake after its commit. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

extern const struct reconciler pipeline_reconciler;

/* Checks all that a pipeline which has just been stored will do, and submits its first job. It sets
 * fields of `pipeline`. */
MUST_USE bool pipeline_admit(struct control *control, struct txn *t, const struct submitter *by,
                             json_t *pipeline, struct err *err);

/* Fails with FAILED_PRECONDITION if it has ended. */
MUST_USE bool pipeline_cancel(struct txn *t, const char *name, struct err *err);
