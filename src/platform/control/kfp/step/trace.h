/* trace.h: what a run and its steps leave in the metadata store, in the shape that Vertex gives it.
 *
 * A pipeline and each of its runs are contexts, which hold every execution and artifact of the run.
 * An execution has its parameters as "input:NAME" and "output:NAME". The run as a whole is one more
 * execution, a system.Run, whose outputs are the metrics of all its steps.
 *
 * Users may delete any of it meanwhile. That leaves a gap, and fails no step.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/step/record.h"

#define CACHED_FROM_LABEL "trainyard-cached-from"

/* Both add to the step's detail. */

/* `cached_from` names the run that its result comes from, and `miss` says why there is none. Either
 * may be NULL. */
void trace_begin(struct txn *t, const struct step *step, const json_t *inputs,
                 const char *cached_from, const char *miss);
/* Stores those artifacts of `outputs` that are new, and replaces each with what is stored.
 * `outputs` is NULL unless it has succeeded. */
void trace_end(struct txn *t, const struct step *step, enum step_state state, json_t *outputs);
