#include "tune/promise.h"

#define LOG_ROOT_TWO_PI 0.918938533204672742
#define FAR_TAIL (-4.0)
/* The power of the chance of being feasible. Where trials fail there are no results to dampen the
 * model's hopes, and failures count against a job's limit. */
#define CAUTION 8

/* Of a standard normal variable X: log P(X < z) and log E max(z - X, 0), with their derivatives. */
struct tail {
    double log_chance, chance_slope, log_gain, gain_slope;
};

static struct tail tail_at(double z)
{
    double log_density = -z * z / 2 - LOG_ROOT_TWO_PI;
    if (z > FAR_TAIL) {
        double density = exp(log_density), chance = erfc(-z * M_SQRT1_2) / 2;
        double gain = density + z * chance;
        return (struct tail){log(chance), density / chance, log(gain), chance / gain};
    }
    /* Laplace's continued fraction for Mills' ratio, whose first two terms give both without
     * cancelling. */
    double inner = -z;
    for (int term = 24; term > 1; term--)
        inner = -z + term / inner;
    double outer = -z + 1 / inner;
    return (struct tail){log_density - log(outer), outer, log_density - log(outer * inner), inner};
}

/* A term of the rating, and its derivative by each part of the belief. */
struct term {
    double value;
    struct belief by;
};

static struct term improvement(const struct promise *promise, struct belief belief)
{
    belief.variance += promise->roughness;
    double spread = sqrt(belief.variance), z = (belief.mean - promise->best) / spread;
    struct tail t = tail_at(z);
    return (struct term){log(spread) + t.log_gain,
                         {t.gain_slope / spread, (1 - z * t.gain_slope) / (2 * belief.variance)}};
}

static struct term feasibility(const struct promise *promise, struct belief belief)
{
    double variance = belief.variance + promise->feasibility->kernel.noise;
    double spread = sqrt(variance), z = (belief.mean - promise->feasible_level) / spread;
    struct tail t = tail_at(z);
    double slope = CAUTION * t.chance_slope;
    return (struct term){CAUTION * t.log_chance, {slope / spread, -z * slope / (2 * variance)}};
}

void promise_rate(const struct promise *promise, const double *places, size_t count,
                  double *ratings)
{
    struct belief beliefs[GP_BATCH];
    gp_predict(promise->objective, places, count, beliefs);
    for (size_t i = 0; i < count; i++)
        ratings[i] = improvement(promise, beliefs[i]).value;
    if (!promise->feasibility)
        return;
    gp_predict(promise->feasibility, places, count, beliefs);
    for (size_t i = 0; i < count; i++)
        ratings[i] += feasibility(promise, beliefs[i]).value;
}

static double add_term(struct term term, const struct belief *slopes, size_t size, double *gradient)
{
    for (size_t d = 0; d < size; d++)
        gradient[d] += term.by.mean * slopes[d].mean + term.by.variance * slopes[d].variance;
    return term.value;
}

double promise_rate_slopes(const struct promise *promise, const double *place, double *gradient)
{
    struct belief slopes[TUNE_MAX_PARAMETERS];
    size_t size = promise->objective->kernel.size;
    for (size_t d = 0; d < size; d++)
        gradient[d] = 0;
    struct belief belief = gp_predict_slopes(promise->objective, place, slopes);
    double rating = add_term(improvement(promise, belief), slopes, size, gradient);
    if (!promise->feasibility)
        return rating;
    belief = gp_predict_slopes(promise->feasibility, place, slopes);
    return rating + add_term(feasibility(promise, belief), slopes, size, gradient);
}
