/* seat.h: the steps of a run whose defaultRuntime is a persistent resource.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/step/record.h"

const char *seat_pool_name(const json_t *run); /* as the PipelineJob gives it, or "" */

/* Refuses a PipelineJob that names a pool which is not in `location`, or beside that name. */
MUST_USE bool seat_check_run(struct txn *t, const char *location, const json_t *run,
                             struct err *err);

/* Sends a step's CustomJob to its run's pool, if there is one, on the smallest of its machines that
 * is large enough. With none, the job's own checks say why. */
void seat_step(struct txn *t, const struct step *step, json_t *job);
