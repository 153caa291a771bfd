/* series_chunk.h: a run of a series' points as bytes, and its outline. Private to the series store.
 *
 * The bytes are a version, 1, and then each point as a head byte and what the head calls for:
 *
 *     bit 0       the step's stride changes, by a zigzag varint
 *     bit 1       the time's stride changes, by a zigzag varint
 *     bits 2, 3   the value is the one before (0), a float (1) or a double (2)
 *
 * Steps, times, their strides and the value all start from 0, and sums wrap. */
#pragma once
#include "platform/db/series.h"

#define CHUNK_MAX_POINTS ((size_t)1024)
#define CHUNK_MAX_BYTES ((size_t)3840) /* with the rest of its row, one page of the database */

struct chunk {
    struct series_point points[CHUNK_MAX_POINTS];
    size_t count;
};

/* Replaces `out` with as many of the points as a chunk holds, and returns that number. */
size_t chunk_pack(const struct series_point *points, size_t count, struct buf *out);
MUST_USE bool chunk_unpack(struct slice bytes, struct chunk *chunk); /* false if damaged */

/* Fails the transaction as a statement would, unless it has failed already. */
void series_fail(struct txn *t, enum err_code code, const char *message);

/* These leave `chunk` empty and fail the transaction, if it cannot be read. */
void chunk_load(struct txn *t, int64_t chunk_id, struct chunk *chunk);
void chunk_read(struct cursor *c, int column, struct chunk *chunk);

/* The points that a chart keeps of a run of them. The outline of several runs' outlines is the
 * outline of all their points. A zeroed one is empty. */
struct outline {
    struct series_point earliest, latest;
    struct series_point lowest, highest; /* finite */
    struct series_point odd;             /* the first that is not */
    bool has_any, has_finite, has_odd;
};

void outline_add(struct outline *outline, struct series_point point);
void outline_merge(struct outline *outline, const struct outline *later);
void outline_pack(const struct outline *outline, struct buf *out);
struct outline outline_read(struct cursor *c, int column);

static inline uint64_t value_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

int point_compare(const void *a, const void *b); /* for qsort: by step, time and the value's bits */
