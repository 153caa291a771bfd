/* An input is two values and a stream, with NULs between them. Neither value may come out. */
#include <assert.h>

#include "runner/redactor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct slice text = arena_copy(&arena, (struct slice){(const char *)data, size});
    struct words values = {0};
    for (int i = 0; i < 2; i++)
        words_add(&arena, &values, slice_take_until(&text, '\0').data);
    struct redactor *redactor = redactor_new(&values);
    struct redacted_stream stream = {0};
    struct buf out = BUF_WITH_LIMIT(64 * MIB);
    redactor_feed(redactor, &stream, text, &out);
    redactor_finish(redactor, &stream, &out);

    struct slice shown = buf_slice(&out);
    assert(slice_equal(shown, text) || memchr(shown.data, '*', shown.size));
    for (size_t i = 0; i < values.count; i++) {
        struct slice value = slice_trim(slice_of(values.items[i]));
        assert(!value.size || memchr(value.data, '*', value.size) ||
               !memmem(shown.data, shown.size, value.data, value.size));
    }
    buf_fini(&out);
    redactor_free(redactor);
    arena_fini(&arena);
    return 0;
}
