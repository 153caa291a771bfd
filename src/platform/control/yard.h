/* yard.h: what every part of the control loop works with. It never changes, so threads share it. */
#pragma once
#include "platform/control/control.h"
#include "platform/control/cost/prices.h"
#include "platform/control/policy.h"

struct yard {
    struct control_settings site;
    struct policy policy;
    const struct workload_kind *const *kinds; /* ends in NULL */
    struct control *control;
    struct chores *chores;
    struct prices prices;
};

const struct yard *control_yard(const struct control *control);
