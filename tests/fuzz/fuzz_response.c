/* A replica's HTTP response, in pieces whose size the first byte picks, against the whole. */
#include <assert.h>
#include <stdint.h>

#include "net/response.h"

#define MAX_BODY_BYTES 200

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct slice bytes = {(const char *)data + 1, size - 1};
    struct response whole = response_start(MAX_BODY_BYTES), pieces = whole;
    struct err err;
    bool ok = true;
    for (size_t at = 0, step = data[0] + 1U; ok && at < bytes.size; at += step)
        ok = response_read(&pieces, (struct slice){bytes.data + at, MIN(step, bytes.size - at)},
                           &err);
    assert(ok == response_read(&whole, bytes, &err));
    if (ok) {
        assert(whole.part == pieces.part && whole.status == pieces.status);
        assert(whole.keeps_alive == pieces.keeps_alive && whole.body.size <= MAX_BODY_BYTES);
        assert(slice_equal(buf_slice(&whole.body), buf_slice(&pieces.body)));
        assert(strcmp(whole.content_type, pieces.content_type) == 0);
        assert(!response_end(&whole) || (whole.status >= 200 && whole.status <= 599));
    }
    response_fini(&whole);
    response_fini(&pieces);
    return 0;
}
