/* contents.h: reading a file through once, to hash it and pass its bytes on. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "platform/bucket/objects.h"

struct sha256_text {
    char text[65];
};

struct contents_reader {
    bool (*take)(void *context, struct slice piece, struct err *err); /* may be NULL */
    void *context;
    const atomic_bool *is_stopping; /* may be NULL */
};

/* A file, or with `bucket` an object as object_open gave it. */
struct contents {
    int fd;
    uint64_t size;
    const struct bucket *bucket;
    const struct object *object;
};

/* Fails with CANCELLED if it is stopped, and with UNAVAILABLE if the file is short of `size`. */
MUST_USE bool contents_read(struct contents from, const struct contents_reader *reader,
                            struct sha256_text *sha256, struct err *err);

MUST_USE bool check_not_stopping(const atomic_bool *is_stopping, struct err *err);
