/* eviction.h: takes back from spot jobs the room that another gang has a right to. */
#pragma once
#include "platform/scheduler/scene.h"

/* For a gang whose claim holds. The decision is START if its room is free, and CLEARING if it will
 * be once the gangs that are leaving have gone. It evicts spot jobs to that end, but none that
 * could be spared, and never the gang's own ancestors. If that cannot do, it evicts none and the
 * decision is NO_ROOM. */
struct decision eviction_clear(struct scene *scene, const struct gang *g);
