/* Times, base64 and URLs: what is accepted survives a round trip. */
#include <assert.h>

#include "base/encoding.h"
#include "base/timestamp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    int64_t time_us, again_us;
    if (timestamp_parse(text, &time_us)) {
        struct timestamp_text spelled = timestamp_format(time_us);
        /* An offset can carry a time out of the years that RFC 3339 has. */
        assert(!timestamp_parse(slice_of(spelled.text), &again_us) || again_us == time_us);
    }
    duration_parse(text, &(double){0});

    struct buf encoded = BUF_WITH_LIMIT(MIB), decoded = BUF_WITH_LIMIT(MIB);
    base64_encode(&encoded, text);
    assert(base64_decode(&decoded, buf_slice(&encoded)) && slice_equal(buf_slice(&decoded), text));
    buf_clear(&decoded);
    assert(!base64_decode(&decoded, text) || decoded.size <= size);

    struct arena arena = {0};
    struct parameters query;
    struct err err;
    buf_clear(&encoded);
    url_encode(&encoded, text, "/");
    const char *back = url_decode(&arena, buf_slice(&encoded));
    assert(back ? slice_equal(slice_of(back), text) : memchr(data, 0, size) != NULL);
    assert(!parameters_parse(&arena, text, &query, &err) || query.count <= size);
    arena_fini(&arena);
    buf_fini(&encoded);
    buf_fini(&decoded);
    return 0;
}
