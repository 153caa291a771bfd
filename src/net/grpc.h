/* grpc.h: how a unary gRPC call frames its one message, and words its status.
 * After PROTOCOL-HTTP2.md in gRPC's repository. Parsing only. */
#pragma once
#include <stdint.h>

#include "base/buf.h"

#define GRPC_PREFIX_BYTES 5 /* whether the message is compressed, then its size */

/* A zeroed one is ready to use. */
struct grpc_reader {
    unsigned char prefix[GRPC_PREFIX_BYTES];
    size_t prefix_size;
    uint32_t message_bytes, missing_bytes; /* 0 until the prefix is whole */
};

/* Takes the request's bytes in pieces of any size, and leaves in `*piece` those of the message. */
MUST_USE bool grpc_read(struct grpc_reader *reader, struct slice *piece, struct err *err);
MUST_USE bool grpc_read_end(const struct grpc_reader *reader, struct err *err);

void grpc_write_prefix(unsigned char prefix[GRPC_PREFIX_BYTES], uint32_t message_bytes);
void grpc_encode_message(struct buf *out, struct slice text); /* for the grpc-message header */
