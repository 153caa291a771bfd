/* tune.h: which point of a space to try next.
 *
 * It keeps no state: the suggestions are a function of the study, its trials and its seed. Larger
 * metrics are better, so negate one that is minimised.
 *
 * Threads: any, and several at once. A suggestion can take most of a second. */
#pragma once
#include <stdint.h>

#include "tune/space.h"

enum tune_algorithm {
    TUNE_BANDIT, /* a Gaussian process, with log expected improvement */
    TUNE_GRID,   /* every point in order; no parameter may be a range of doubles */
    TUNE_RANDOM,
};

enum tune_outcome { TUNE_PENDING, TUNE_MEASURED, TUNE_INFEASIBLE };

struct tune_trial {
    const double *point;
    enum tune_outcome outcome; /* one with a metric that is not finite counts as infeasible */
    const double *metrics;     /* of a measured one */
};

struct tune_study {
    struct tune_space space;
    enum tune_algorithm algorithm;
    size_t metric_count; /* with several, the bandit spreads along their Pareto front */
    bool is_noisy;       /* the bandit expects noise, and may try a finished point again */
    uint64_t seed;
    const struct tune_trial *trials; /* oldest first; each point lies in the space */
    size_t trial_count;
};

/* tune_space_check, and what the algorithm asks of the space. */
MUST_USE bool tune_study_check(const struct tune_study *study, struct err *err);

/* Writes up to `wanted` points, one after another. None is a trial's, or the same as another, and
 * `*count` is less than `wanted` only when the space has no more. Fails if OpenBLAS is missing. */
MUST_USE bool tune_suggest(const struct tune_study *study, size_t wanted, double *points,
                           size_t *count, struct err *err);

bool tune_trial_is_feasible(const struct tune_trial *trial, size_t metric_count);

/* Whether it is feasible, and no other is as good in every metric and better in one. */
bool tune_trial_is_optimal(const struct tune_study *study, size_t trial);
