/* draws.h: seeded random numbers for simulations. */
#pragma once
#include <math.h>

#include "base/rng.h"

static inline double draw_normal(struct rng *rng)
{
    double radius = sqrt(-2 * log1p(-rng_uniform(rng)));
    return radius * cos(2 * M_PI * rng_uniform(rng));
}
