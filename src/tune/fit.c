#include "tune/fit.h"

#include "tune/climb.h"
#include "tune/warp.h"

#define MAX_SETTINGS (FIT_LENGTHS + TUNE_MAX_PARAMETERS)

/* A normal distribution over a setting's log, cut off at both ends. */
struct prior {
    double middle, spread, low, high;
};

/* Distances grow with the root of the dimension (Hvarfner, Hellsten and Nardi, 2024). Two
 * categories lie three times as far apart as two numbers usually do. */
static struct prior length_prior(const struct tune_space *space, size_t index)
{
    double usual = space->parameters[index].type == TUNE_CATEGORICAL ? 0.75 : 0.25;
    return (struct prior){log(usual * sqrt((double)space->count)), 1, -5, 5};
}

static struct prior prior_of(const struct fit *fit, size_t setting)
{
    switch (setting) {
    case FIT_KNEE:
        return (struct prior){1, 1.5, -3, 8};
    case FIT_AMPLITUDE:
        return (struct prior){0, 1.5, -5, 8};
    case FIT_NOISE:
        return fit->is_noisy ? (struct prior){-3, 2, -9, 1} : (struct prior){-9, 4, -18, 1};
    default:
        return length_prior(fit->space, setting - FIT_LENGTHS);
    }
}

static void set_kernel(struct kernel *kernel, const double *settings)
{
    kernel->amplitude = exp(settings[FIT_AMPLITUDE]);
    kernel->noise = exp(settings[FIT_NOISE]);
    for (size_t d = 0; d < kernel->size; d++)
        kernel->weights[d] = exp(-2 * settings[FIT_LENGTHS + d]);
}

/* Half the trace of (w w' - inverse) times the covariance's derivative (Rasmussen and Williams,
 * equation 5.9). `misfit` is (targets - mean)' w. */
static void add_kernel_slopes(struct gp *gp, double misfit, double *gradient)
{
    size_t n = gp->count, size = gp->kernel.size;
    double *lengths = gradient + FIT_LENGTHS, diagonal = 0;
    lapack_invert(gp->lapack, gp_triangle(gp));
    for (size_t d = 0; d < size; d++)
        lengths[d] = 0;
    for (size_t j = 0; j < n; j++) {
        const double *inverse = gp->factor + j * gp->capacity, *b = gp->places + j * size;
        diagonal += gp->weights[j] * gp->weights[j] - inverse[j];
        for (size_t i = j + 1; i < n; i++) {
            const double *a = gp->places + i * size;
            double pull =
                (gp->weights[i] * gp->weights[j] - inverse[i]) * gp->factor[i * gp->capacity + j];
            for (size_t d = 0; d < size; d++)
                lengths[d] += pull * kernel_difference(a[d], b[d]);
        }
    }
    for (size_t d = 0; d < size; d++)
        lengths[d] *= -2 * gp->kernel.weights[d];
    gradient[FIT_NOISE] = diagonal * gp->kernel.noise / 2;
    /* Together, the amplitude and the noise scale the whole covariance. */
    gradient[FIT_AMPLITUDE] = (misfit - (double)n) / 2 - gradient[FIT_NOISE];
}

double fit_height(void *context, const double *settings, double *gradient)
{
    const struct fit *fit = context;
    struct gp *gp = fit->gp;
    size_t n = gp->count;
    double *slopes = gp->scratch + n; /* gp_condition uses what lies before */
    struct warp_volume volume = warp(fit->gaps, n, settings[FIT_KNEE], gp->targets, slopes);
    set_kernel(&gp->kernel, settings);
    if (!gp_condition(gp))
        return -INFINITY;

    double misfit = dot(gp->targets, gp->weights, n); /* the weights sum to zero */
    double height = volume.value - misfit / 2;
    for (size_t i = 0; i < n; i++)
        height -= log(gp->factor[i * gp->capacity + i]);
    gradient[FIT_KNEE] = volume.slope - dot(slopes, gp->weights, n);
    add_kernel_slopes(gp, misfit, gradient);

    for (size_t i = 0; i < FIT_LENGTHS + gp->kernel.size; i++) {
        struct prior prior = prior_of(fit, i);
        double z = (settings[i] - prior.middle) / prior.spread;
        height -= z * z / 2;
        gradient[i] -= z / prior.spread;
    }
    return height;
}

void fit_gp(const struct fit *fit, size_t sample)
{
    struct gp *gp = fit->gp;
    double settings[MAX_SETTINGS] = {0}, low[MAX_SETTINGS], high[MAX_SETTINGS];
    struct climb problem = {
        .size = FIT_LENGTHS + gp->kernel.size,
        .low = low,
        .high = high,
        .height = fit_height,
        .context = (void *)fit,
        .first_step = 1,
        .tolerance = 2e-3,
        .max_evaluations = 50,
    };
    for (size_t i = 0; i < problem.size; i++) {
        struct prior prior = prior_of(fit, i);
        settings[i] = prior.middle;
        low[i] = prior.low;
        high[i] = prior.high;
    }
    /* From little noise, the climb would explain any noise by short length scales. */
    settings[FIT_NOISE] = fmax(settings[FIT_NOISE], -5);

    size_t count = gp->count;
    gp->count = MIN(count, sample);
    climb(&problem, settings);
    gp->count = count;
    warp(fit->gaps, count, settings[FIT_KNEE], gp->targets, NULL);
    set_kernel(&gp->kernel, settings);
    while (!gp_condition(gp))
        gp->kernel.noise *= 10;
}
