#include "tune/warp.h"

#include <math.h>

#include "base/mem.h"
#include "tune/order.h"

#define MAX_GAP 1e4 /* beyond it, one failure is as bad as another */

void warp_gaps(double *results, size_t count)
{
    double best = -INFINITY, *behind = NEW_ARRAY(double, count);
    size_t behind_count = 0;
    for (size_t i = 0; i < count; i++)
        best = fmax(best, results[i]);
    for (size_t i = 0; i < count; i++)
        if ((results[i] = best / 2 - results[i] / 2) > 0) /* halved, so that it is finite */
            behind[behind_count++] = results[i];
    double typical = behind_count ? order_quantile(behind, behind_count, 0.5) : 1;
    for (size_t i = 0; i < count; i++)
        results[i] = fmin(results[i] / typical, MAX_GAP);
    free(behind);
}

struct warp_volume warp(const double *gaps, size_t count, double log_knee, double *targets,
                        double *slopes)
{
    double knee = exp(log_knee), n = (double)count, mean = 0, mean_slope = 0;
    for (size_t i = 0; i < count; i++) {
        targets[i] = -log(gaps[i] + knee);
        mean += targets[i] / n;
        mean_slope -= knee / (gaps[i] + knee) / n;
    }
    double variance = 0, covariance = 0;
    for (size_t i = 0; i < count; i++) {
        targets[i] -= mean;
        variance += targets[i] * targets[i] / n;
        covariance -= targets[i] * knee / (gaps[i] + knee) / n;
    }
    if (variance < 1e-20) /* the results are all the same */
        variance = 1;
    double spread = sqrt(variance), growth = covariance / variance; /* of log(spread) */
    for (size_t i = 0; i < count; i++) {
        targets[i] /= spread;
        if (slopes)
            slopes[i] = (-knee / (gaps[i] + knee) - mean_slope) / spread - targets[i] * growth;
    }
    return (struct warp_volume){n * (mean - log(spread)), n * (mean_slope - growth)};
}
