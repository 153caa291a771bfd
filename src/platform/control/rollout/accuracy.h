/* accuracy.h: a paired test of two versions' predictions for labelled rows.
 *
 * The rows are all that there will be, so it looks once and always decides: the new version is
 * WORSE if it is so by more than the tolerance, and by more than chance would explain. */
#pragma once
#include "platform/control/rollout/finding.h"

#define ACCURACY_LEAST_ROWS 30

/* Three arrays of one size, with null where a version gave no prediction. Rows that the old one did
 * not answer are left out. The finding is UNKNOWN if the rows cannot tell the versions apart. */
struct finding accuracy_judge(const json_t *labels, const json_t *old_predictions,
                              const json_t *new_predictions, const struct standards *standards);
