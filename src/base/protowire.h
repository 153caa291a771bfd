/* protowire.h: protobuf's wire format, without any schema.
 *
 * A message is a run of records, each a field's number and a value. Readers take from the front of
 * a slice and allocate nothing; writers append to a buffer, which the caller checks at the end. */
#pragma once
#include <stdint.h>

#include "base/buf.h"

/* Groups, which proto3 lacks, count as damage. */
enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

struct wire_record {
    uint32_t number;
    enum wire_type type;
    uint64_t bits;      /* unless it is WIRE_BYTES */
    struct slice bytes; /* if it is; they lie in the input */
};

/* These are false if the input is cut short or damaged. */
MUST_USE bool protowire_take(struct slice *input, struct wire_record *record);
/* A value without a tag, as in a packed list. Not for WIRE_BYTES. */
MUST_USE bool protowire_take_bits(struct slice *input, enum wire_type type, uint64_t *bits);

void protowire_add_tag(struct buf *out, uint32_t number, enum wire_type type);
void protowire_add_bits(struct buf *out, enum wire_type type, uint64_t bits); /* without a tag */
void protowire_add_bytes(struct buf *out, uint32_t number, struct slice bytes);

/* What is appended between these two is the value of a WIRE_BYTES record. They nest. */
size_t protowire_open(struct buf *out, uint32_t number);
void protowire_close(struct buf *out, size_t opened);

/* How sint32 and sint64 keep small negative numbers short. Both sides are two's complement. */
static inline uint64_t protowire_zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t protowire_unzigzag(uint64_t bits)
{
    return bits >> 1 ^ -(bits & 1);
}
