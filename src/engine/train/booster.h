/* booster.h: XGBoost's C API, used only to grow the next trees.
 *
 * Each round's trees are copied into our own forest, which is the whole state: a booster starts
 * from the forest's margins, and we draw each round's rows ourselves. So a checkpoint holds nothing
 * of XGBoost's, and a resumed run grows the same trees as an unbroken one. */
#pragma once
#include "engine/train/learner.h"

struct booster;

/* Quantises the training rows, which takes a pass or three over them. Borrows the plan. */
MUST_USE struct booster *booster_new(const struct learner_plan *plan, struct err *err);
void booster_free(struct booster *b); /* accepts NULL */

/* Adds one tree for each margin to the plan's forest. */
MUST_USE bool booster_grow(struct booster *b, uint64_t round, double learning_rate,
                           struct err *err);

/* Appends the trees of a model in XGBoost's JSON format. */
MUST_USE bool forest_import_xgboost(struct forest *forest, struct slice json, struct err *err);
