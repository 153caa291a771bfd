#include "tune/stopping.h"

#include <math.h>

#include "base/mem.h"
#include "tune/order.h"

#define MIN_FITTED_REPORTS 3

static struct tune_curve up_to(struct tune_curve curve, double position)
{
    while (curve.count && !(curve.reports[curve.count - 1].position <= position &&
                            isfinite(curve.reports[curve.count - 1].value)))
        curve.count--;
    return curve;
}

static double last_position(struct tune_curve curve)
{
    curve = up_to(curve, INFINITY);
    return curve.count ? curve.reports[curve.count - 1].position : NAN;
}

struct summary {
    size_t count;
    double best, mean;
};

static struct summary summarise(struct tune_curve curve)
{
    struct summary s = {.best = -INFINITY};
    for (const struct tune_report *r = curve.reports; r < curve.reports + curve.count; r++) {
        if (isfinite(r->value)) {
            s.best = fmax(s.best, r->value);
            s.mean += (r->value - s.mean) / (double)++s.count;
        }
    }
    return s;
}

bool tune_stop_by_median(struct tune_curve running, const struct tune_curve *finished,
                         size_t finished_count)
{
    double position = last_position(running), *means = NEW_ARRAY(double, finished_count);
    size_t count = 0;
    for (size_t i = 0; i < finished_count; i++) {
        struct summary s = summarise(up_to(finished[i], position));
        if (s.count)
            means[count++] = s.mean;
    }
    bool stops =
        count >= TUNE_MIN_PEERS && summarise(running).best < order_quantile(means, count, 0.5);
    free(means);
    return stops;
}

struct decay_fit {
    double misfit, forecast;
};

/* Least squares for value = a + b (position + 1)^-power. Later reports weigh more. */
static struct decay_fit fit_decay(struct tune_curve curve, double power, double horizon)
{
    double total = 0, mean_x = 0, mean_y = 0, xx = 0, xy = 0, yy = 0, weight = 0;
    for (const struct tune_report *r = curve.reports; r < curve.reports + curve.count; r++) {
        if (!isfinite(r->value))
            continue;
        double x = pow(r->position + 1, -power), dx = x - mean_x, dy = r->value - mean_y;
        total += ++weight;
        mean_x += dx * weight / total;
        mean_y += dy * weight / total;
        xx += weight * dx * (x - mean_x);
        xy += weight * dx * (r->value - mean_y);
        yy += weight * dy * (r->value - mean_y);
    }
    double slope = xx > 0 ? xy / xx : 0;
    return (struct decay_fit){yy - slope * xy,
                              mean_y + slope * (pow(horizon + 1, -power) - mean_x)};
}

/* The best value that the curve should reach by then (Domhan, Springenberg and Hutter, 2015). A
 * power of -1 is a straight line, for a curve that has not begun to level off. */
static double forecast(struct tune_curve curve, double horizon)
{
    static const double powers[] = {-1, -0.5, -0.1, 0.25, 0.5, 1, 2};
    struct decay_fit best = {INFINITY, INFINITY};
    for (size_t i = 0; i < COUNT_OF(powers); i++) {
        struct decay_fit fit = fit_decay(curve, powers[i], horizon);
        best = fit.misfit < best.misfit ? fit : best;
    }
    return fmax(best.forecast, summarise(curve).best);
}

bool tune_stop_by_decay(struct tune_curve running, const struct tune_curve *finished,
                        size_t finished_count)
{
    double position = last_position(running), horizon = position, best = -INFINITY;
    double peers = 0, squares = 0; /* of how far each outdid its own forecast */
    for (const struct tune_curve *peer = finished; peer < finished + finished_count; peer++) {
        double end = last_position(*peer), reached = summarise(*peer).best;
        struct tune_curve start = up_to(*peer, position);
        best = fmax(best, reached);
        horizon = fmax(horizon, end);
        if (end > position && summarise(start).count >= MIN_FITTED_REPORTS) {
            squares += pow(fmax(reached - forecast(start, end), 0), 2);
            peers++;
        }
    }
    if (peers < TUNE_MIN_PEERS || summarise(running).count < MIN_FITTED_REPORTS)
        return false;
    /* About the upper 1% of Student's t, which is wide while the peers are few. */
    double margin = (2.33 + 6 / peers) * sqrt(2 * squares / peers);
    return forecast(running, horizon) + margin < best;
}
