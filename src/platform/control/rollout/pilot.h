/* pilot.h: the reconciler that takes each rollout (rollout.h) from its start to its verdict. */
#pragma once
#include "platform/control/reconciler.h"

extern const struct reconciler rollout_pilot;
