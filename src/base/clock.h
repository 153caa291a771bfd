/* clock.h: a monotonic clock for measuring. */
#pragma once
#include <time.h>

static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The seconds since `*mark`, which moves to now. */
static inline double clock_lap(double *mark)
{
    double before = *mark;
    *mark = clock_seconds();
    return *mark - before;
}
