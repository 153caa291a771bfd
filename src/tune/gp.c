#include "tune/gp.h"

#include <string.h>

#include "base/mem.h"
#include "tune/climb.h"

#define MIN_VARIANCE 1e-12 /* of the amplitude; rounding swamps anything less */
#define PRETENDED_NOISE 1e-8

void gp_init(struct gp *gp, const struct lapack *lapack, size_t size, size_t capacity)
{
    *gp = (struct gp){
        .lapack = lapack,
        .kernel.size = size,
        .capacity = capacity,
        .places = NEW_ARRAY(double, capacity *size),
        .targets = NEW_ARRAY(double, capacity),
        .factor = NEW_ARRAY(double, capacity *capacity),
        .weights = NEW_ARRAY(double, capacity),
        .scratch = NEW_ARRAY(double, GP_BATCH *capacity),
    };
}

void gp_fini(struct gp *gp)
{
    free(gp->places);
    free(gp->targets);
    free(gp->factor);
    free(gp->weights);
    free(gp->scratch);
}

static const double *place_at(const struct gp *gp, size_t index)
{
    return gp->places + index * gp->kernel.size;
}

bool gp_condition(struct gp *gp)
{
    size_t n = gp->count;
    for (size_t j = 0; j < n; j++) {
        gp->factor[j * gp->capacity + j] = gp->kernel.amplitude + gp->kernel.noise;
        for (size_t i = j + 1; i < n; i++) {
            struct covariance c = kernel_between(&gp->kernel, place_at(gp, i), place_at(gp, j));
            gp->factor[j * gp->capacity + i] = c.value;
            gp->factor[i * gp->capacity + j] = c.slope;
        }
    }
    if (!lapack_factor(gp->lapack, gp_triangle(gp)))
        return false;

    /* The likeliest mean counts a cluster of trials once. Their plain average would rise as the
     * search homes in, and make everywhere else look good. */
    double *ones = gp->scratch;
    for (size_t i = 0; i < n; i++) {
        ones[i] = 1;
        gp->weights[i] = gp->targets[i];
    }
    lapack_solve(gp->lapack, gp_triangle(gp), ones, 1);
    lapack_solve(gp->lapack, gp_triangle(gp), gp->weights, 1);
    gp->mean = dot(ones, gp->weights, n) / dot(ones, ones, n);
    for (size_t i = 0; i < n; i++)
        gp->weights[i] -= gp->mean * ones[i];
    lapack_solve_back(gp->lapack, gp_triangle(gp), gp->weights);
    return true;
}

static double variance_left(const struct gp *gp, const double *solved)
{
    double amplitude = gp->kernel.amplitude;
    return fmax(amplitude - dot(solved, solved, gp->count), MIN_VARIANCE * amplitude);
}

void gp_predict(struct gp *gp, const double *places, size_t count, struct belief *beliefs)
{
    size_t n = gp->count;
    for (size_t j = 0; j < count; j++) {
        const double *place = places + j * gp->kernel.size;
        double *covariances = gp->scratch + j * n;
        for (size_t i = 0; i < n; i++)
            covariances[i] = kernel_between(&gp->kernel, place, place_at(gp, i)).value;
        beliefs[j].mean = gp->mean + dot(covariances, gp->weights, n);
    }
    lapack_solve(gp->lapack, gp_triangle(gp), gp->scratch, count);
    for (size_t j = 0; j < count; j++)
        beliefs[j].variance = variance_left(gp, gp->scratch + j * n);
}

struct belief gp_predict_slopes(struct gp *gp, const double *place, struct belief *slopes)
{
    size_t n = gp->count, size = gp->kernel.size;
    double *solved = gp->scratch, *falls = gp->scratch + n;
    for (size_t i = 0; i < n; i++) {
        struct covariance c = kernel_between(&gp->kernel, place, place_at(gp, i));
        solved[i] = c.value;
        falls[i] = c.slope;
    }
    struct belief belief = {gp->mean + dot(solved, gp->weights, n)};
    lapack_solve(gp->lapack, gp_triangle(gp), solved, 1);
    belief.variance = variance_left(gp, solved);
    lapack_solve_back(gp->lapack, gp_triangle(gp), solved);

    memset(slopes, 0, size * sizeof *slopes);
    for (size_t i = 0; i < n; i++) {
        for (size_t d = 0; d < size; d++) {
            double slope = 2 * falls[i] * gp->kernel.weights[d] * (place[d] - place_at(gp, i)[d]);
            slopes[d].mean += slope * gp->weights[i];
            slopes[d].variance -= 2 * slope * solved[i];
        }
    }
    return belief;
}

double gp_smoothed(const struct gp *gp, size_t index)
{
    return gp->targets[index] - gp->kernel.noise * gp->weights[index];
}

double gp_pretend(struct gp *gp, const double *place)
{
    struct belief belief;
    gp_predict(gp, place, 1, &belief);
    size_t n = gp->count, size = gp->kernel.size;
    if (n == gp->capacity)
        return belief.mean;
    for (size_t j = 0; j < n; j++) /* the factor gains a row, which the forecast has solved for */
        gp->factor[j * gp->capacity + n] = gp->scratch[j];
    gp->factor[n * gp->capacity + n] =
        sqrt(belief.variance + PRETENDED_NOISE * gp->kernel.amplitude);
    memcpy(gp->places + n * size, place, size * sizeof *place);
    gp->targets[n] = belief.mean;
    gp->weights[n] = 0;
    gp->count++;
    return belief.mean;
}
