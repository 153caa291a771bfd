/* The input is a Content-Type, a line feed and a body. How the body is cut must change nothing, and
 * the whole input, sent as a part's data, must come back as it was. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "support/multipart_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(struct slice data, const char *end)
{
    if (data.size && memmem(data.data, data.size, "--edge", strlen("--edge")))
        return;
    struct buf body = BUF_WITH_LIMIT(GIB);
    buf_printf(&body, "--edge%s%s", end, end);
    buf_add(&body, data);
    buf_printf(&body, "%s--edge--", end);
    struct buf trace = multipart_trace("multipart/x; boundary=edge", buf_slice(&body), 0, 7);
    struct slice back = buf_slice(&trace);
    bool has_part = slice_take_prefix(&back, SLICE("[]"));
    assert(has_part && slice_equal(back, data));
    buf_fini(&trace);
    buf_fini(&body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size}, body = input;
    struct slice line = slice_take_until(&body, '\n');
    char *type = strndup(line.size ? line.data : "", line.size);
    struct buf whole = multipart_trace(type, body, body.size, 0);
    struct buf cut = multipart_trace(type, body, size / 3, 1 + size % 5);
    assert(slice_equal(buf_slice(&whole), buf_slice(&cut)));
    buf_fini(&whole);
    buf_fini(&cut);
    free(type);

    check_round_trip(input, "\n");
    check_round_trip(input, "\r\n");
    return 0;
}
