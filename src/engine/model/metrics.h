/* metrics.h: how good predictions are, beside a naive guess that always gives the training rows'
 * class shares or mean. */
#pragma once
#include "engine/data/schema.h"

struct metrics;

struct metrics *metrics_new(const struct label *label); /* borrows the label */
void metrics_free(struct metrics *m);                   /* accepts NULL */

#define CLASS_UNSEEN (-1.0) /* a class that the model does not have, and so always gets wrong */

/* `truth` is the class number or the value. */
void metrics_add(struct metrics *m, const double *answer, double truth);

/* "rows", then "accuracy", "auc" and "log_loss" or "rmse", "mae" and "r2", and the same figures for
 * the guess under "naive". A figure that is not defined is null.
 *
 * With more than two classes, the AUC is the mean of each against the rest. It is exact up to 16
 * million scores, and past that is taken from a random sample of the rows. */
json_t *metrics_to_json(const struct metrics *m);
