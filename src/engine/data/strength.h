/* strength.h: how well each column predicts the label on its own, which also exposes a column that
 * is the label under another name. */
#pragma once
#include "engine/data/dataset.h"

/* Sets every column's `strength` from a sample of the training rows, and warns of leaks. */
MUST_USE bool strength_measure(struct dataset *dataset, uint64_t seed, struct err *err);
