/* bandit.h: a model of a study's trials, which chooses points one after another. */
#pragma once
#include "tune/points.h"
#include "tune/tune.h"

struct bandit;

/* The study, which must outlive it, has a feasible trial. `wanted` is how many it will be asked
 * for. */
MUST_USE struct bandit *bandit_new(const struct tune_study *study, size_t wanted, struct rng *rng,
                                   struct err *err);
void bandit_free(struct bandit *bandit); /* accepts NULL */

/* False if it finds none outside `taken`. */
MUST_USE bool bandit_choose(struct bandit *bandit, const struct strset *taken, struct rng *rng,
                            double *point);
/* Keeps later choices away from a point whose result is still to come. */
void bandit_expect(struct bandit *bandit, const double *point);
