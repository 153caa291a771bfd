/* fit.h: the kernel and the warp that best explain a study's results, given mild priors. */
#pragma once
#include "tune/gp.h"

/* The logs of the knee, the amplitude, the noise and then each length scale. */
enum { FIT_KNEE, FIT_AMPLITUDE, FIT_NOISE, FIT_LENGTHS };

struct fit {
    struct gp *gp; /* with its places and count */
    const struct tune_space *space;
    const double *gaps; /* from warp_gaps */
    bool is_noisy;
};

/* For a `struct fit`: the log posterior of those settings, but for a constant. It leaves the
 * process unfit to predict. */
double fit_height(void *context, const double *settings, double *gradient);

/* Fits to the first `sample` results alone, since the cost is cubic, and then conditions the
 * process on them all. */
void fit_gp(const struct fit *fit, size_t sample);
