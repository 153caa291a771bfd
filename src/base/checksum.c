#include "base/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

uint64_t checksum_of(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

uint64_t checksum_chain(uint64_t before, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, before);
}

struct checksum_text checksum_format(uint64_t checksum)
{
    struct checksum_text out;
    snprintf(out.text, sizeof out.text, "xxh3:%016" PRIx64, checksum);
    return out;
}
