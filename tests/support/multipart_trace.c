#include "support/multipart_trace.h"

#include <assert.h>

#include "platform/api/storage/multipart.h"

static bool begin_part(void *trace, struct slice headers, struct err *err)
{
    buf_add_char(trace, '[');
    buf_add(trace, headers);
    buf_add_char(trace, ']');
    return true;
}

static bool add_data(void *trace, struct slice piece, struct err *err)
{
    assert(piece.size > 0);
    buf_add(trace, piece);
    return true;
}

struct buf multipart_trace(const char *content_type, struct slice body, size_t first_size,
                           size_t piece_size)
{
    static const struct multipart_events events = {begin_part, add_data};
    struct buf trace = BUF_WITH_LIMIT(GIB);
    struct multipart m;
    struct err err;
    bool ok = multipart_init(&m, content_type, &events, &trace, &err);
    for (size_t size = first_size; ok && body.size; size = piece_size) {
        size = MIN(size, body.size);
        ok = multipart_add(&m, (struct slice){body.data, size}, &err);
        body = slice_from(body, size);
    }
    if (!ok || !multipart_end(&m, &err)) {
        buf_clear(&trace);
        buf_printf(&trace, "!%s", err.message);
    }
    multipart_fini(&m);
    return trace;
}
