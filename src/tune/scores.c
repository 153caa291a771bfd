#include "tune/scores.h"

#include <math.h>

#include "base/mem.h"

#define TIE_BREAK 0.05

bool tune_trial_is_feasible(const struct tune_trial *trial, size_t metric_count)
{
    if (trial->outcome != TUNE_MEASURED)
        return false;
    for (size_t m = 0; m < metric_count; m++)
        if (!isfinite(trial->metrics[m]))
            return false;
    return true;
}

static bool dominates(const double *a, const double *b, size_t metric_count)
{
    bool is_better = false;
    for (size_t m = 0; m < metric_count; m++) {
        if (a[m] < b[m])
            return false;
        is_better |= a[m] > b[m];
    }
    return is_better;
}

bool tune_trial_is_optimal(const struct tune_study *study, size_t trial)
{
    size_t metrics = study->metric_count;
    if (!tune_trial_is_feasible(&study->trials[trial], metrics))
        return false;
    for (const struct tune_trial *t = study->trials; t < study->trials + study->trial_count; t++)
        if (tune_trial_is_feasible(t, metrics) &&
            dominates(t->metrics, study->trials[trial].metrics, metrics))
            return false;
    return true;
}

/* Each trial's weighted shortfall in one metric, as a share of that metric's range. */
static void add_shortfalls(const struct tune_study *study, size_t metric, double weight,
                           const double *scores, double *worst, double *sum)
{
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < study->trial_count; i++) {
        if (isfinite(scores[i])) {
            low = fmin(low, study->trials[i].metrics[metric] / 2);
            high = fmax(high, study->trials[i].metrics[metric] / 2);
        }
    }
    for (size_t i = 0; i < study->trial_count && low < high; i++) {
        if (isfinite(scores[i])) {
            double shortfall =
                weight * ((high - study->trials[i].metrics[metric] / 2) / (high - low));
            worst[i] = fmax(worst[i], shortfall);
            sum[i] += shortfall;
        }
    }
}

/* The augmented Chebyshev distance from the ideal, as in ParEGO (Knowles, 2006). */
static void join_metrics(const struct tune_study *study, struct rng *rng, double *scores)
{
    size_t count = study->trial_count;
    double *worst = NEW_ARRAY(double, count), *sum = NEW_ARRAY(double, count);
    for (size_t m = 0; m < study->metric_count; m++)
        add_shortfalls(study, m, -log1p(-rng_uniform(rng)), scores, worst, sum);
    for (size_t i = 0; i < count; i++)
        if (isfinite(scores[i]))
            scores[i] = -(worst[i] + TIE_BREAK * sum[i]);
    free(worst);
    free(sum);
}

double *scores_new(const struct tune_study *study, struct rng *rng)
{
    double *scores = NEW_ARRAY(double, study->trial_count);
    for (size_t i = 0; i < study->trial_count; i++) {
        const struct tune_trial *t = &study->trials[i];
        scores[i] = tune_trial_is_feasible(t, study->metric_count) ? t->metrics[0] : -INFINITY;
    }
    if (study->metric_count > 1)
        join_metrics(study, rng, scores);
    return scores;
}
