/* machine.h: from a container's resources in KFP's IR to the machine that its job asks for. */
#pragma once
#include "platform/control/kfp/step/placeholder.h"

#define STEP_USUAL_MACHINE_TYPE "e2-standard-4" /* as on Vertex */

/* A new MachineSpec. `resources` may be NULL. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *step_machine_new(const struct placeholder_scope *scope, const json_t *resources,
                                  struct err *err);
