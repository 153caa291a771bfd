/* http2_stream.h: one HTTP/2 stream, between nghttp2 and its exchange.
 *
 * A stream's window opens only as its exchange takes the body, so what waits here is bounded.
 * Threads: the loop's. */
#pragma once
#include <nghttp2/nghttp2.h>

#include "net/grpc.h"
#include "net/transport.h"
#include "net/wire.h"

struct stream {
    LIST_ENTRY(stream) link;
    nghttp2_session *session;
    struct wire *wire;
    int32_t id;
    struct exchange *exchange; /* NULL once it has been cut */
    bool has_begun, needs_attention;

    struct buf untaken;
    struct grpc_reader reader;
    struct err *fault; /* in the gRPC framing; told once the service wants the message */
    bool request_ended, is_window_wide;

    bool is_answered;
    uint64_t sent_bytes;
};

struct stream *stream_new(struct exchanges *exchanges, const struct caller *caller,
                          nghttp2_session *session, struct wire *wire, int32_t id);
void stream_free(struct stream *s);

void stream_receive(struct stream *s, struct slice piece);
void stream_end_request(struct stream *s);
/* Passes on the body and submits the reply, as far as either can go. */
void stream_attend(struct stream *s);
