/* chores.h: the two moves of a step that read files. A key is STEP_CHORE_PREFIX and the step's id.
 *
 * Each does its slow work first, and then commits all its outcome at once, if the step is still
 * where it was. */
#pragma once
#include "platform/control/chores.h"

/* Ends the step if it is an importer, is cached or cannot run. Otherwise submits its job. */
chore_function step_prepare;
/* Ends a step whose job has ended. */
chore_function step_collect;
