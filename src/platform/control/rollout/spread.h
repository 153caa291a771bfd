/* spread.h: whether two versions' predictions for the same instances are distributed alike.
 *
 * The shift is the earth mover's distance between the two distributions, over the wider one's mean
 * distance from its median. That has no unit, so it serves scores, labels and values alike. It is
 * small for a retrained model, even one that differs on many rows, and at least 1 for a constant.
 * Each output is measured by itself, and the one that has moved most counts. */
#pragma once
#include "platform/control/rollout/finding.h"

#define SPREAD_MAX_PAIRS 2048

struct spread;

struct spread *spread_new(void);
void spread_free(struct spread *s); /* accepts NULL */

/* For an instance that it has not had before. Those past the limit are left out. */
void spread_add(struct spread *s, const json_t *old_prediction, const json_t *new_prediction);
size_t spread_count(const struct spread *s);

/* Ask as often as you like: it looks afresh only when the pairs have doubled, and its bounds allow
 * for that many looks. `is_complete` says that no new instance is likely to come. */
struct finding spread_judge(struct spread *s, const struct standards *standards, bool is_complete);
