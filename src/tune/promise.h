/* promise.h: how much is to be hoped from trying a place: the log of its expected improvement
 * (Ament and others, 2023), weighed by its chance of being feasible. The log keeps a slope to climb
 * where the improvement itself rounds to zero. */
#pragma once
#include "tune/gp.h"

struct promise {
    struct gp *objective;
    double best;            /* the level to improve on */
    struct gp *feasibility; /* NULL while every trial has been feasible */
    double feasible_level;  /* midway between that one's two targets */
    double
        roughness; /* a variance that results have about the model, and that can be gained from */
};

/* At up to GP_BATCH places, which lie end to end. */
void promise_rate(const struct promise *promise, const double *places, size_t count,
                  double *ratings);
/* At one, with the derivative along each number. */
double promise_rate_slopes(const struct promise *promise, const double *place, double *gradient);
