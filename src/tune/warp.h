/* warp.h: reshapes a study's results so that a Gaussian process suits them (Snelson, Rasmussen and
 * Ghahramani, 2004).
 *
 * A result's gap from the best becomes -log(gap + knee), standardised. A large knee changes
 * nothing. A small one presses the worst results together, so that a diverged run does not flatten
 * the differences among the good ones. The knee is fitted with the kernel. */
#pragma once
#include <stddef.h>

/* Turns results, in place, into gaps from the best, in units of a typical gap. */
void warp_gaps(double *results, size_t count);

struct warp_volume {
    double value, slope; /* the log of the Jacobian, and its derivative by `log_knee` */
};

/* `slopes`, which may be NULL, gets each target's derivative by `log_knee`. */
struct warp_volume warp(const double *gaps, size_t count, double log_knee, double *targets,
                        double *slopes);
