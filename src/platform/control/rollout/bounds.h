/* bounds.h: confidence bounds. `risk` is the chance that a bound is wrong. */
#pragma once
#include <stdint.h>

struct interval {
    double low, high;
};

/* For the chance behind `hits` in `trials`. It holds at every count at once, so it may be looked at
 * again and again while the trials come in. */
struct interval bounds_of_share(uint64_t hits, uint64_t trials, double risk);

/* The z that a standard normal variable exceeds with that chance, which is at most a half. */
double bounds_normal_z(double risk);
