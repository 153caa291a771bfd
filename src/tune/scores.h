/* scores.h: one number for each trial, however many metrics a study has. */
#pragma once
#include "base/rng.h"
#include "tune/tune.h"

/* A new array, with -INFINITY for a trial that is pending or infeasible. Several metrics are joined
 * with weights drawn from `rng`, so each call favours another part of the Pareto front. */
double *scores_new(const struct tune_study *study, struct rng *rng);
