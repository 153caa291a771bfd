/* stopping.h: whether a running trial is worth finishing. Larger values are better.
 *
 * A rule stops nothing until TUNE_MIN_PEERS finished trials have reported as early as this one.
 * Values that are not finite are passed over. Threads: any. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define TUNE_MIN_PEERS 3

struct tune_report {
    double position; /* in steps or in seconds, from zero up */
    double value;
};

struct tune_curve {
    const struct tune_report *reports; /* in order of position */
    size_t count;
};

/* Stops it if its best value is below the median of the finished trials' running means, up to its
 * last position (Golovin and others, 2017). */
bool tune_stop_by_median(struct tune_curve running, const struct tune_curve *finished,
                         size_t finished_count);

/* Stops it if a decaying curve through its reports is very unlikely to reach the finished trials'
 * best. How far to trust the forecast is learnt from how it would have done on them. */
bool tune_stop_by_decay(struct tune_curve running, const struct tune_curve *finished,
                        size_t finished_count);
