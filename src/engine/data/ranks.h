/* ranks.h: the number of any rank among more than memory holds.
 *
 * The numbers go to a temporary file, and four passes over it settle 16 bits each (radix
 * selection). */
#pragma once
#include <stdint.h>
#include <stdio.h>

#include "base/err.h"

/* A zeroed one is empty. */
struct ranks {
    FILE *file;
    uint64_t count;
};

void ranks_fini(struct ranks *r);

MUST_USE bool ranks_add(struct ranks *r, double value, struct err *err); /* never NaN */

/* The value that sorting would put at `rank`, which counts from 0 and is below `count`, and how
 * many equal values would come before it. */
MUST_USE bool ranks_select(struct ranks *r, uint64_t rank, double *value, uint64_t *ties_before,
                           struct err *err);
