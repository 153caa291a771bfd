/* buf.h: a growing byte buffer with a ceiling.
 *
 * An append that would pass the ceiling, or finds no memory, does nothing but set `failed`, which
 * stays set until buf_clear. So a writer appends freely and calls buf_check once at the end. */
#pragma once
#include "base/err.h"
#include "base/slice.h"

struct buf {
    char *data;
    size_t size, capacity, limit;
    bool failed;
};

#define BUF_WITH_LIMIT(bytes) ((struct buf){.limit = (bytes)})

void buf_fini(struct buf *b);

bool buf_grow(struct buf *b, size_t extra); /* the slow half of buf_reserve */

/* Room for `extra` bytes past the end, or NULL. The caller adds what it wrote to `size`. */
static inline char *buf_reserve(struct buf *b, size_t extra)
{
    return extra < b->capacity - b->size || buf_grow(b, extra) ? b->data + b->size : NULL;
}

static inline void buf_add(struct buf *b, struct slice bytes)
{
    char *room = buf_reserve(b, bytes.size);
    if (room && bytes.size) {
        memcpy(room, bytes.data, bytes.size);
        b->size += bytes.size;
    }
}

static inline void buf_add_char(struct buf *b, char c)
{
    buf_add(b, (struct slice){&c, 1});
}

static inline void buf_clear(struct buf *b)
{
    b->size = 0;
    b->failed = false;
}

static inline struct slice buf_slice(const struct buf *b)
{
    return (struct slice){b->data ? b->data : "", b->size};
}

PRINTF_LIKE(2) void buf_printf(struct buf *b, const char *format, ...);
void buf_drop_front(struct buf *b, size_t count);
const char *buf_string(struct buf *b); /* the contents with a NUL after them */

/* Fails with RESOURCE_EXHAUSTED, naming `what`, if any append was lost. */
MUST_USE bool buf_check(const struct buf *b, const char *what, struct err *err);
