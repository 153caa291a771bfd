#include "engine/model/metrics.h"

#include <float.h>
#include <math.h>

#include "base/mem.h"
#include "base/rng.h"
#include "base/sort.h"
#include "engine/model/predictor.h"

#define KEPT_MAX_BYTES (256 * MIB)

/* For the model and for the naive guess. */
struct totals {
    double correct, log_loss;
    double squared_error, absolute_error;
};

struct metrics {
    const struct label *label;
    size_t classes;
    uint64_t rows;
    struct totals model, naive;
    double truth_mean, truth_spread; /* Welford's running mean and sum of squared distances */

    struct buf kept; /* for each row, as doubles: its class, then `scored` probabilities */
    size_t scored;   /* the last class alone if there are two, and otherwise all */
    struct rng rng;
};

struct metrics *metrics_new(const struct label *label)
{
    struct metrics *m = NEW(struct metrics);
    m->label = label;
    m->classes = label->classes.values.count;
    m->scored = m->classes == 2 ? 1 : m->classes;
    m->kept = BUF_WITH_LIMIT(KEPT_MAX_BYTES);
    return m;
}

void metrics_free(struct metrics *m)
{
    if (m)
        buf_fini(&m->kept);
    free(m);
}

static void add_class_guess(struct totals *totals, const double *probabilities, size_t classes,
                            double truth)
{
    totals->correct += (double)likeliest_class(probabilities, classes) == truth;
    totals->log_loss -= log(fmax(truth < 0 ? 0 : probabilities[(size_t)truth], DBL_EPSILON));
}

static void add_value_guess(struct totals *totals, double guess, double truth)
{
    totals->squared_error += (guess - truth) * (guess - truth);
    totals->absolute_error += fabs(guess - truth);
}

static void keep_scores(struct metrics *m, const double *answer, double truth)
{
    size_t row_bytes = (1 + m->scored) * sizeof(double);
    char *row = m->kept.failed ? NULL : buf_reserve(&m->kept, row_bytes);
    if (row) {
        m->kept.size += row_bytes;
    } else {
        uint64_t replaced = rng_below(&m->rng, m->rows);
        if (!m->kept.data || replaced >= m->kept.size / row_bytes)
            return;
        row = m->kept.data + replaced * row_bytes;
    }
    memcpy(row, &truth, sizeof truth);
    memcpy(row + sizeof truth, answer + m->classes - m->scored, m->scored * sizeof(double));
}

void metrics_add(struct metrics *m, const double *answer, double truth)
{
    m->rows++;
    if (m->label->task == TASK_CLASSIFICATION) {
        add_class_guess(&m->model, answer, m->classes, truth);
        add_class_guess(&m->naive, m->label->class_shares, m->classes, truth);
        keep_scores(m, answer, truth);
        return;
    }
    add_value_guess(&m->model, *answer, truth);
    add_value_guess(&m->naive, m->label->mean, truth);
    double distance = truth - m->truth_mean;
    m->truth_mean += distance / (double)m->rows;
    m->truth_spread += distance * (truth - m->truth_mean);
}

/* The chance that a positive row outscores a negative one, with ties as a half. Both arrays are
 * sorted. */
static double area_under_curve(const double *positives, size_t positive_count,
                               const double *negatives, size_t negative_count)
{
    double wins = 0;
    size_t below = 0, not_above = 0;
    for (size_t i = 0; i < positive_count; i++) {
        while (below < negative_count && negatives[below] < positives[i])
            below++;
        while (not_above < negative_count && negatives[not_above] <= positives[i])
            not_above++;
        wins += (double)(below + not_above) / 2;
    }
    return wins / ((double)positive_count * (double)negative_count);
}

static double mean_auc(const struct metrics *m)
{
    const double *kept = (const double *)(const void *)m->kept.data;
    size_t stride = 1 + m->scored, rows = m->kept.size / sizeof(double) / stride, defined = 0;
    double *scores = NEW_ARRAY(double, rows), sum = 0;
    for (size_t column = 0; column < m->scored; column++) {
        double class = (double)(m->classes - m->scored + column);
        size_t positives = 0, negatives = 0;
        for (const double *row = kept; positives + negatives < rows; row += stride)
            scores[row[0] == class ? positives++ : rows - ++negatives] = row[1 + column];
        if (positives == 0 || negatives == 0)
            continue;
        sort_doubles(scores, positives);
        sort_doubles(scores + positives, negatives);
        sum += area_under_curve(scores, positives, scores + positives, negatives);
        defined++;
    }
    free(scores);
    return defined ? sum / (double)defined : NAN;
}

static json_t *figures(const struct metrics *m, const struct totals *totals, double auc)
{
    double rows = (double)m->rows;
    if (m->label->task == TASK_CLASSIFICATION)
        return json_pack("{so so so}", "accuracy", json_of_double(totals->correct / rows), "auc",
                         json_of_double(auc), "log_loss", json_of_double(totals->log_loss / rows));
    return json_pack("{so so so}", "rmse", json_of_double(sqrt(totals->squared_error / rows)),
                     "mae", json_of_double(totals->absolute_error / rows), "r2",
                     json_of_double(1 - totals->squared_error / m->truth_spread));
}

json_t *metrics_to_json(const struct metrics *m)
{
    double auc = mean_auc(m);
    json_t *json = json_pack("{so}", "rows", json_of_count(m->rows));
    json_object_update_new(json, figures(m, &m->model, auc));
    json_object_set_new(json, "naive", figures(m, &m->naive, isnan(auc) ? NAN : 0.5));
    return json;
}
