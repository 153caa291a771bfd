/* orchard.h: a small table to train on, whose labels follow from its inputs.
 *
 * The inputs are `sun`, `rain` (with gaps) and `soil` (a category). The label is `y`. */
#pragma once
#include "engine/train/train.h"

#define ORCHARD_ROWS 400

enum orchard_label { ORCHARD_TWO_CLASSES, ORCHARD_THREE_CLASSES, ORCHARD_NUMBER, ORCHARD_LABELS };

struct path orchard_write(enum orchard_label label); /* into the scratch folder */

/* The default settings, for this table and a model in `out`. Borrows both strings. */
struct train_settings orchard_settings(const char *data, const char *out);

/* Opens the table and trains on it. */
MUST_USE bool orchard_train(const struct train_settings *settings, const struct observer *observer,
                            struct train_result *result, struct err *err);
