/* arguments.h: the parameters and artifacts that a run is given. Threads: any. */
#pragma once
#include "platform/control/kfp/spec.h"
#include "platform/db/db.h"

/* Returns a new set of values (task.h), with the pipeline's defaults. `config` is the job's
 * runtimeConfig, and `location` names anything in its location. Refuses an argument that is
 * missing, unknown or of the wrong type. */
MUST_USE json_t *arguments_read(struct txn *t, const char *location, const json_t *config,
                                const struct kfp_spec *spec, struct err *err);
