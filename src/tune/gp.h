/* gp.h: a Gaussian process with a constant mean, conditioned on results at places (points.h). */
#pragma once
#include "tune/kernel.h"
#include "tune/lapack.h"

struct gp {
    const struct lapack *lapack;
    struct kernel kernel;
    double mean;
    size_t count, capacity;
    double *places;  /* [capacity][kernel.size] */
    double *targets; /* [capacity] */
    double
        *factor; /* [capacity][capacity]: of the covariance, with its slopes above the diagonal */
    double *weights; /* [capacity]: the covariance's inverse, times the targets less the mean */
    double *scratch; /* [GP_BATCH][capacity] */
};

#define GP_BATCH 128

struct belief {
    double mean, variance; /* of the function itself, without noise */
};

void gp_init(struct gp *gp, const struct lapack *lapack, size_t size, size_t capacity);
void gp_fini(struct gp *gp); /* accepts a zeroed one */

static inline struct triangle gp_triangle(const struct gp *gp)
{
    return (struct triangle){gp->factor, gp->count, gp->capacity};
}

/* Works out the mean, the factor and the weights from the rest. Fails if rounding has left the
 * covariance singular, which more noise cures. */
MUST_USE bool gp_condition(struct gp *gp);

/* At up to GP_BATCH places, which lie end to end. */
void gp_predict(struct gp *gp, const double *places, size_t count, struct belief *beliefs);
/* At one, with the belief's derivative along each number. */
struct belief gp_predict_slopes(struct gp *gp, const double *place, struct belief *slopes);

/* What it believes of the place of one of its own results. */
double gp_smoothed(const struct gp *gp, size_t index);

/* Takes its own forecast at a place as if it had been measured without noise, and returns it. That
 * lowers the variance nearby and changes no mean (Ginsbourger, Le Riche and Carraro, 2010). Once it
 * is full, it only forecasts. */
double gp_pretend(struct gp *gp, const double *place);
