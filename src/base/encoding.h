/* encoding.h: bytes as text and back: hex, base64, and the escapes and queries of URLs.
 * Everything appends to `out`. */
#pragma once
#include "base/arena.h"
#include "base/buf.h"

void hex_encode(struct buf *out, struct slice bytes);

void base64_encode(struct buf *out, struct slice bytes);
void base64url_encode(struct buf *out, struct slice bytes); /* without padding */
/* Takes either alphabet, padded or not. */
MUST_USE bool base64_decode(struct buf *out, struct slice text);

/* Escapes all but letters, digits, -._~ and the characters in `kept`. */
void url_encode(struct buf *out, struct slice text, const char *kept);
/* A copy without escapes, or NULL if an escape is broken or the result would hold a NUL. */
const char *url_decode(struct arena *arena, struct slice text);

struct parameter {
    const char *name, *value;
};

struct parameters {
    struct parameter *items; /* in the order given; a name may repeat */
    size_t count;
};

/* Reads a URL's query, or a form. Fails with INVALID_ARGUMENT. */
MUST_USE bool parameters_parse(struct arena *arena, struct slice query, struct parameters *out,
                               struct err *err);
const char *parameters_get(const struct parameters *parameters, const char *name); /* or NULL */
