/* apptainer.h: the command lines of Apptainer as an engine (engine.h).
 *
 * Its container is a child process with the caller's user, a read-only root and no limits of its
 * own, so there is nothing to remove. Our own program keeps its images: see shelf.h. */
#pragma once
#include "platform/executor/engine.h"

MUST_USE bool apptainer_plan(struct arena *arena, const struct engine *engine,
                             const struct container_wish *wish, struct container_plan *plan,
                             struct err *err);
