/* results.h: the lines of a batch prediction's output files. */
#pragma once
#include "engine/batch/input.h"

/* Each appends whole lines. `strings` is scratch space. */

void results_add_header(struct buf *out, const struct batch_order *order,
                        const struct input_file *file);
void results_add_row(struct buf *out, const struct batch_order *order,
                     const struct input_file *file, const struct batch_row *row,
                     struct buf *strings);
/* JSON in any case, because a malformed row has no columns. */
void results_add_error(struct buf *out, const struct batch_order *order,
                       const struct input_file *file, const struct batch_row *row);
