/* feed.h: the file or pipe that an upload reads, a chunk at a time. */
#pragma once
#include <sys/stat.h>

#include "storage/store.h"

struct feed {
    const struct store *store;
    struct channel from;
    struct stat first_seen;

    uint64_t size; /* and the checksum, of what has been read */
    uint32_t crc32c;
    bool has_ended;
};

/* It needs no closing. */
MUST_USE bool feed_open(struct feed *f, const struct store *s, struct channel from,
                        struct err *err);

/* Replaces what `chunk` holds with the next `size` bytes, or the rest. Fails if a file changes. */
MUST_USE bool feed_read(struct feed *f, struct buf *chunk, size_t size, struct err *err);

/* The checksum that the whole will have, if that can be known: it reads a file ahead. */
bool feed_foresee(const struct feed *f, uint32_t *crc32c);
