#include "net/grpc.h"

static bool read_prefix(struct grpc_reader *reader, struct err *err)
{
    const unsigned char *p = reader->prefix;
    if (p[0] == 1)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "compressed gRPC messages are not supported; turn compression off");
    if (p[0] != 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "the request is not a gRPC message");
    reader->message_bytes =
        (uint32_t)p[1] << 24 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 8 | p[4];
    reader->missing_bytes = reader->message_bytes;
    return true;
}

bool grpc_read(struct grpc_reader *reader, struct slice *piece, struct err *err)
{
    while (piece->size && reader->prefix_size < GRPC_PREFIX_BYTES) {
        reader->prefix[reader->prefix_size++] = (unsigned char)piece->data[0];
        *piece = slice_from(*piece, 1);
        if (reader->prefix_size == GRPC_PREFIX_BYTES && !read_prefix(reader, err))
            return false;
    }
    if (piece->size > reader->missing_bytes)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "the call has more than one message, and only unary calls are supported");
    reader->missing_bytes -= (uint32_t)piece->size;
    return true;
}

bool grpc_read_end(const struct grpc_reader *reader, struct err *err)
{
    return (reader->prefix_size == GRPC_PREFIX_BYTES && reader->missing_bytes == 0) ||
           err_set(err, ERR_INVALID_ARGUMENT, "the call ended before its message was complete");
}

void grpc_write_prefix(unsigned char prefix[GRPC_PREFIX_BYTES], uint32_t message_bytes)
{
    prefix[0] = 0;
    for (size_t i = GRPC_PREFIX_BYTES - 1; i > 0; i--, message_bytes >>= 8)
        prefix[i] = (unsigned char)message_bytes;
}

void grpc_encode_message(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        bool is_outer_space = c == ' ' && (i == 0 || i + 1 == text.size); /* HTTP/2 forbids one */
        if (c < ' ' || c > '~' || c == '%' || is_outer_space)
            buf_printf(out, "%%%02X", c);
        else
            buf_add_char(out, (char)c);
    }
}
