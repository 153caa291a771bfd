/* ranking.h: how well scores put the positive cases above the negative ones.
 *
 * A case is taken for positive if its score is at least the threshold. A figure is NaN without
 * the cases that it needs. */
#pragma once
#include <stddef.h>

/* Both are in ascending order, in one allocation that starts at `positives`. */
struct ranking {
    double *positives, *negatives;
    size_t positive_count, negative_count;
};

void ranking_fini(struct ranking *r);

struct hits {
    double true_positives, false_positives;
};

struct hits ranking_hits(const struct ranking *r, double threshold);

/* The chance that a positive case outscores a negative one, with ties as a half. */
double ranking_auc(const struct ranking *r);
/* The area under the precision-recall curve, in steps: scikit-learn's average precision. */
double ranking_au_prc(const struct ranking *r);

/* The best of the one at any threshold where the other reaches that level. */
double ranking_precision_at_recall(const struct ranking *r, double recall);
double ranking_recall_at_precision(const struct ranking *r, double precision);
