/* dataflow.h: the values that a task is given, and those that a DAG or a loop gives back.
 *
 * What is not there, such as an output of a task that failed, is left out, so that a default takes
 * its place. Each returns a new set of values (task.h), or NULL with what should fail the task.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/task.h"

/* For a task of `dag` whose upstream tasks have ended. `run` is the PipelineJob's name. */
MUST_USE json_t *dataflow_inputs(struct txn *t, const char *run, const struct kfp_task *dag,
                                 const struct kfp_plan *plan, struct err *err);

/* What was stored for a step, with its loop's if it is an iteration, in its component's types. */
MUST_USE json_t *dataflow_step_inputs(struct txn *t, const struct kfp_task *step,
                                      const struct kfp_plan *plan, struct err *err);

/* For a DAG or a loop that has succeeded. A loop's are in the order of its items. */
MUST_USE json_t *dataflow_outputs(struct txn *t, const struct kfp_task *task,
                                  const struct kfp_plan *plan, struct err *err);

/* Gives each parameter that `values` lacks its component's default, if it has one. */
void dataflow_add_defaults(json_t *values, const struct kfp_component *component);
