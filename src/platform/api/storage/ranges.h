/* ranges.h: the numbers in requests, and the two headers that name a range of bytes. */
#pragma once
#include <stdint.h>

#include "base/err.h"
#include "base/slice.h"

#define RANGE_UNKNOWN INT64_C(-1)

bool whole_number_parse(struct slice text, int64_t *value); /* digits alone, up to INT64_MAX */

struct byte_range {
    int64_t offset, size;
};

enum range_kind { RANGE_WHOLE, RANGE_PART, RANGE_UNSATISFIABLE };

/* Reads a Range header for an object of `size` bytes. As RFC 9110 allows, one that is malformed or
 * has several ranges is ignored. */
enum range_kind range_parse(struct slice header, int64_t size, struct byte_range *range);

struct content_range {
    /* Without bytes, the offset is RANGE_UNKNOWN. The size is, if they run to the body's end. */
    struct byte_range bytes;
    int64_t total; /* or RANGE_UNKNOWN */
};

/* Reads the Content-Range of an upload's chunk. Fails with INVALID_ARGUMENT. */
MUST_USE bool content_range_parse(struct slice header, struct content_range *range,
                                  struct err *err);
