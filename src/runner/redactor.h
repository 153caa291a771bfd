/* redactor.h: stars secrets out of a stream of bytes, however that is cut into pieces.
 *
 * A value is found whole, as JSON would spell it, and by each of its lines that is not very short.
 * Every byte that lies in a match goes, and matches that overlap become one REDACTOR_STARS. Bytes
 * are held back only while they could still begin a match. The time is linear in the stream: see
 * Aho and Corasick, "Efficient string matching", 1975. */
#pragma once
#include <stdint.h>

#include "base/buf.h"
#include "runner/words.h"

#define REDACTOR_STARS "***"
/* A brace or a word says nothing, and is in many other lines. */
#define REDACTOR_LEAST_LINE_BYTES 6

struct redactor;

struct redactor *redactor_new(const struct words *values);
void redactor_free(struct redactor *redactor); /* accepts NULL */

/* Start from zeros, and always use it with the same redactor. */
struct redacted_stream {
    struct held_byte *held; /* a ring */
    uint64_t taken, released, hidden_until;
    uint32_t state;
};

void redactor_feed(const struct redactor *redactor, struct redacted_stream *stream,
                   struct slice bytes, struct buf *out);
/* Appends what was held back, and leaves the stream as new. */
void redactor_finish(const struct redactor *redactor, struct redacted_stream *stream,
                     struct buf *out);
