/* gRPC's framing, in pieces whose size the first byte picks, against a reading of the whole; and
 * the escapes of grpc-message, by undoing them. */
#include <assert.h>

#include "base/encoding.h"
#include "net/grpc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_framing(struct slice bytes, size_t piece_bytes)
{
    unsigned char prefix[GRPC_PREFIX_BYTES];
    grpc_write_prefix(prefix, (uint32_t)(bytes.size - sizeof prefix));
    bool is_one_message = slice_starts_with(bytes, (struct slice){(char *)prefix, sizeof prefix});

    struct grpc_reader reader = {0};
    struct buf message = BUF_WITH_LIMIT(bytes.size);
    struct err err;
    bool ok = true;
    for (size_t at = 0; ok && at < bytes.size; at += piece_bytes) {
        struct slice piece = {bytes.data + at, MIN(piece_bytes, bytes.size - at)};
        ok = grpc_read(&reader, &piece, &err);
        buf_add(&message, piece);
    }
    ok = ok && grpc_read_end(&reader, &err);
    assert(ok == is_one_message);
    assert(!ok || slice_equal(buf_slice(&message), slice_from(bytes, sizeof prefix)));
    buf_fini(&message);
}

static void check_escapes(struct slice text)
{
    struct buf encoded = BUF_WITH_LIMIT(3 * text.size);
    struct arena arena = {0};
    grpc_encode_message(&encoded, text);
    for (size_t i = 0; i < encoded.size; i++)
        assert(encoded.data[i] >= ' ' && encoded.data[i] <= '~');
    assert(slice_trim(buf_slice(&encoded)).size == encoded.size);
    const char *decoded = url_decode(&arena, buf_slice(&encoded));
    assert(decoded && slice_equal(slice_of(decoded), text));
    arena_fini(&arena);
    buf_fini(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct slice bytes = {(const char *)data + 1, size - 1};
    check_framing(bytes, data[0] + 1U);
    struct slice text = slice_take_until(&bytes, '\0');
    check_escapes(text);
    return 0;
}
