/* delivery.h: a pipeline's last stage, which copies the model into the registry and ends it. */
#pragma once
#include "platform/control/chores.h"

chore_function pipeline_deliver; /* its key is the pipeline's name */
