/* Whatever the header, a range that is accepted lies within the object. */
#include <assert.h>

#include "platform/api/storage/ranges.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice header = {(const char *)data, size};
    const int64_t totals[] = {0, 1, 1000, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct byte_range part;
        if (range_parse(header, totals[i], &part) == RANGE_PART)
            assert(part.offset >= 0 && part.size > 0 && part.size <= totals[i] - part.offset);
        else
            assert(part.offset == 0 && part.size == totals[i]);
    }

    struct content_range chunk;
    struct err err;
    if (content_range_parse(header, &chunk, &err) && chunk.bytes.offset != RANGE_UNKNOWN) {
        int64_t room =
            (chunk.total == RANGE_UNKNOWN ? INT64_MAX : chunk.total) - chunk.bytes.offset;
        assert(chunk.bytes.offset >= 0 && room >= 0 && chunk.bytes.size != 0 &&
               chunk.bytes.size <= room);
    }
    return 0;
}
