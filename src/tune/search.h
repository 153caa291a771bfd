/* search.h: the most promising point of a space. It rates many draws, some of them near the best
 * trials, and then climbs from a few: doubles by their gradient, and the rest by steps. */
#pragma once
#include "tune/points.h"
#include "tune/promise.h"

struct search {
    const struct tune_space *space;
    const struct promise *promise;
    const struct strset *taken;   /* points that it may not choose */
    const double *const *leaders; /* the points of the best trials, best first; at least one */
    size_t leader_count;
    struct rng *rng;
};

/* False if all that it met were taken. */
MUST_USE bool search_best(const struct search *search, double *point);
