/* checksum.h: XXH3 checksums, which find damage and accidental edits. They are not signatures. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct checksum_text {
    char text[22]; /* "xxh3:" and 16 hex digits */
};

uint64_t checksum_of(const void *data, size_t size);
/* The checksum of `data` following whatever gave `before`. The cuts between pieces count. */
uint64_t checksum_chain(uint64_t before, const void *data, size_t size);
struct checksum_text checksum_format(uint64_t checksum);
