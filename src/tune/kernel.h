/* kernel.h: the Matern 5/2 covariance, with a length scale for each parameter (Rasmussen and
 * Williams, 2006, section 4.2). It compares places (points.h). */
#pragma once
#include <math.h>

#include "tune/space.h"

struct kernel {
    size_t size;
    double weights[TUNE_MAX_PARAMETERS]; /* one over each length scale, squared */
    double amplitude, noise;             /* variances */
};

struct covariance {
    double value;
    double slope; /* by the squared distance */
};

/* The cap leaves numbers alone, and puts any two categories equally far apart. */
static inline double kernel_difference(double a, double b)
{
    return MIN((a - b) * (a - b), 1);
}

static inline struct covariance kernel_between(const struct kernel *k, const double *a,
                                               const double *b)
{
    double squared = 0;
    for (size_t i = 0; i < k->size; i++)
        squared += k->weights[i] * kernel_difference(a[i], b[i]);
    double s = sqrt(5 * squared), decay = k->amplitude * exp(-s);
    return (struct covariance){(1 + s + s * s / 3) * decay, -5.0 / 6 * (1 + s) * decay};
}
