#include "engine/model/ranking.h"

#include <math.h>
#include <stdlib.h>

void ranking_fini(struct ranking *r)
{
    free(r->positives);
    *r = (struct ranking){0};
}

static double count_at_least(const double *sorted, size_t count, double threshold)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sorted[middle] < threshold)
            low = middle + 1;
        else
            high = middle;
    }
    return (double)(count - low);
}

struct hits ranking_hits(const struct ranking *r, double threshold)
{
    return (struct hits){count_at_least(r->positives, r->positive_count, threshold),
                         count_at_least(r->negatives, r->negative_count, threshold)};
}

double ranking_auc(const struct ranking *r)
{
    double wins = 0;
    size_t below = 0, not_above = 0;
    for (size_t i = 0; i < r->positive_count; i++) {
        while (below < r->negative_count && r->negatives[below] < r->positives[i])
            below++;
        while (not_above < r->negative_count && r->negatives[not_above] <= r->positives[i])
            not_above++;
        wins += (double)(below + not_above) / 2;
    }
    return wins / ((double)r->positive_count * (double)r->negative_count);
}

struct point {
    double precision, recall;
};

/* With the threshold at the score of that positive case. No other threshold does better. */
static struct point point_at(const struct ranking *r, size_t positive)
{
    struct hits h = ranking_hits(r, r->positives[positive]);
    return (struct point){h.true_positives / (h.true_positives + h.false_positives),
                          h.true_positives / (double)r->positive_count};
}

double ranking_au_prc(const struct ranking *r)
{
    double sum = 0;
    for (size_t i = 0; i < r->positive_count; i++)
        sum += point_at(r, i).precision;
    return sum / (double)r->positive_count;
}

double ranking_precision_at_recall(const struct ranking *r, double recall)
{
    double best = NAN;
    for (size_t i = 0; i < r->positive_count; i++) {
        struct point p = point_at(r, i);
        best = fmax(best, p.recall >= recall ? p.precision : 0);
    }
    return best;
}

double ranking_recall_at_precision(const struct ranking *r, double precision)
{
    double best = NAN;
    for (size_t i = 0; i < r->positive_count; i++) {
        struct point p = point_at(r, i);
        best = fmax(best, p.precision >= precision ? p.recall : 0);
    }
    return best;
}
