/* A stored chunk of a series: what can be unpacked comes back the same from being packed again. */
#include <assert.h>

#include "platform/db/series_chunk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct chunk chunk, again;
    if (!chunk_unpack((struct slice){(const char *)data, size}, &chunk))
        return 0;
    struct buf bytes = BUF_WITH_LIMIT(CHUNK_MAX_BYTES);
    size_t count = chunk_pack(chunk.points, chunk.count, &bytes);
    assert(!bytes.failed && (count > 0 || chunk.count == 0));
    assert(chunk_unpack(buf_slice(&bytes), &again) && again.count == count);
    for (size_t i = 0; i < count; i++)
        assert(point_compare(&chunk.points[i], &again.points[i]) == 0);
    buf_fini(&bytes);
    return 0;
}
