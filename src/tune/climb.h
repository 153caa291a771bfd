/* climb.h: the nearest maximum of a smooth function in a box, by projected L-BFGS (Nocedal, 1980).
 */
#pragma once
#include <stddef.h>

struct climb {
    size_t size;
    const double *low, *high;
    /* Returns the value, which may be -INFINITY, and writes the gradient. */
    double (*height)(void *context, const double *x, double *gradient);
    void *context;
    double first_step; /* how far to go before anything is known of the curvature */
    double tolerance;  /* it stops when a step gains less */
    size_t max_evaluations;
};

/* Moves `x`, which lies in the box, uphill. Returns the value there. */
double climb(const struct climb *problem, double *x);

static inline double dot(const double *a, const double *b, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}
