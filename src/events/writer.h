/* writer.h: the records of an event file that TensorBoard opens. Each call appends one to `out`. */
#pragma once
#include <stdint.h>

#include "base/buf.h"

struct named_scalar {
    const char *tag;
    double value; /* it is stored as a float, as TensorBoard's own are */
};

void events_add_version(struct buf *out, int64_t time_us); /* a file's first */
/* Tells readers to forget what the run has logged at this step and later. */
void events_add_start(struct buf *out, int64_t time_us, int64_t step);
void events_add_scalars(struct buf *out, int64_t time_us, int64_t step,
                        const struct named_scalar *scalars, size_t count);
