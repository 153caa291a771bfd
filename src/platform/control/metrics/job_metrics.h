/* job_metrics.h: the scalars in a job's event files, as series that the job owns (db/series.h).
 *
 * A thread looks at the AIP_TENSORBOARD_LOG_DIR of each running job about once a second, and once
 * more when the job has ended. Nothing waits for it, and it sleeps while no such job runs.
 *
 * Invariant: a file's position is stored with the points that came before it, so each is taken
 * once, whenever the server dies.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

extern const struct reconciler job_metrics_reconciler;

/* Judges the "tensorboard" of a CustomJobSpec, for a job of that name. */
MUST_USE bool job_metrics_check(struct txn *t, const char *job, const json_t *spec,
                                struct err *err);

void job_metrics_begin(struct txn *t, const struct workload *w,
                       const json_t *spec); /* once queued */
void job_metrics_end(struct txn *t, const struct workload *w);

/* A new object: the job's "name", its "folder", "warnings", and "isFinal" once no more points
 * will come. Fails with NOT_FOUND. */
MUST_USE json_t *job_metrics_describe(struct txn *t, const struct project *project,
                                      const char *job_id, struct err *err);
