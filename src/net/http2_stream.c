#include "net/http2_stream.h"

#include <inttypes.h>
#include <microhttpd.h>

#include "base/mem.h"

#define WIDE_WINDOW_BYTES (2 * MIB) /* once the service has asked for the body */
#define OWN_HEADERS 5

static void wake(void *link)
{
    struct stream *s = link;
    s->needs_attention = true;
    wire_poke(s->wire);
}

static void cut(void *link)
{
    struct stream *s = link;
    nghttp2_submit_rst_stream(s->session, NGHTTP2_FLAG_NONE, s->id, NGHTTP2_INTERNAL_ERROR);
    exchange_detach(s->exchange);
    s->exchange = NULL;
    wire_poke(s->wire);
}

static const struct transport transport = {wake, cut, .is_http2 = true};

struct stream *stream_new(struct exchanges *exchanges, const struct caller *caller,
                          nghttp2_session *session, struct wire *wire, int32_t id)
{
    struct stream *s = NEW(struct stream);
    s->session = session;
    s->wire = wire;
    s->id = id;
    s->untaken = BUF_WITH_LIMIT(WIDE_WINDOW_BYTES);
    s->exchange = exchange_new(exchanges, caller, &transport, s);
    return s;
}

void stream_free(struct stream *s)
{
    if (s->exchange)
        exchange_detach(s->exchange);
    buf_fini(&s->untaken);
    free(s->fault);
    free(s);
}

static bool is_grpc(const struct stream *s)
{
    return exchange_head(s->exchange)->is_grpc;
}

static void note_fault(struct stream *s, const struct err *err)
{
    s->fault = NEW(struct err);
    *s->fault = *err;
}

void stream_receive(struct stream *s, struct slice piece)
{
    if (!s->exchange || s->fault)
        return;
    size_t arrived_bytes = piece.size;
    struct err err;
    s->needs_attention = true;
    if (is_grpc(s)) {
        if (!grpc_read(&s->reader, &piece, &err)) {
            note_fault(s, &err);
            return;
        }
        exchange_expect(s->exchange, s->reader.message_bytes);
    }
    if (piece.size && !s->untaken.size)
        piece = slice_from(piece, exchange_offer(s->exchange, piece));
    if (piece.size)
        buf_add(&s->untaken, piece);
    nghttp2_session_consume_stream(s->session, s->id, arrived_bytes - piece.size);
}

void stream_end_request(struct stream *s)
{
    struct err err;
    if (s->exchange && is_grpc(s) && !s->fault && !grpc_read_end(&s->reader, &err))
        note_fault(s, &err);
    s->request_ended = true;
    s->needs_attention = true;
}

static void pass_body(struct stream *s)
{
    if (s->untaken.size) {
        size_t taken = exchange_offer(s->exchange, buf_slice(&s->untaken));
        buf_drop_front(&s->untaken, taken);
        nghttp2_session_consume_stream(s->session, s->id, taken);
    }
    if (!exchange_wants_body(s->exchange))
        return;
    if (s->fault) {
        exchange_refuse(s->exchange, MHD_HTTP_BAD_REQUEST, s->fault);
    } else if (s->request_ended && !s->untaken.size) {
        exchange_end_body(s->exchange);
    } else if (!s->request_ended && !s->is_window_wide) {
        s->is_window_wide = true;
        nghttp2_session_set_local_window_size(s->session, NGHTTP2_FLAG_NONE, s->id,
                                              WIDE_WINDOW_BYTES);
    }
}

/* nghttp2 copies a field when it is submitted, and puts its name in lower case. */
static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static ssize_t read_reply(nghttp2_session *session, int32_t id, uint8_t *out, size_t size,
                          uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct stream *s = source->ptr;
    if (!s->exchange)
        return NGHTTP2_ERR_DEFERRED; /* its reset is on the way */
    uint64_t body_bytes = exchange_reply(s->exchange)->size_bytes;
    size_t prefix_bytes = is_grpc(s) ? GRPC_PREFIX_BYTES : 0, filled = 0;
    unsigned char prefix[GRPC_PREFIX_BYTES];
    grpc_write_prefix(prefix, (uint32_t)body_bytes);
    while (s->sent_bytes + filled < prefix_bytes && filled < size) {
        out[filled] = prefix[s->sent_bytes + filled];
        filled++;
    }
    filled += exchange_take_reply(s->exchange, (char *)out + filled, size - filled);
    s->sent_bytes += filled;
    if (s->sent_bytes < prefix_bytes + body_bytes)
        return filled ? (ssize_t)filled : NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (is_grpc(s)) {
        nghttp2_nv status = field("grpc-status", "0");
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(session, id, &status, 1) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return (ssize_t)filled;
}

/* A gRPC call that fails is answered by headers alone, with the status among them. */
static bool submit_reply(struct stream *s, const struct reply *reply)
{
    size_t count = OWN_HEADERS;
    for (const struct header *h = STAILQ_FIRST(&reply->headers); h; h = STAILQ_NEXT(h, link))
        count++;
    nghttp2_nv *fields = NEW_ARRAY(nghttp2_nv, count), *next = fields;
    struct buf message = BUF_WITH_LIMIT(4 * sizeof reply->failure->message);
    char status[16], number[24];
    snprintf(status, sizeof status, "%u", reply->status);
    *next++ = field(":status", status);

    bool has_body = is_grpc(s) ? !reply->failure : !reply->is_bodiless && reply->size_bytes;
    if (is_grpc(s)) {
        *next++ = field("content-type", "application/grpc");
        *next++ = field("grpc-accept-encoding", "identity");
    } else if (reply->status != MHD_HTTP_NO_CONTENT) {
        snprintf(number, sizeof number, "%" PRIu64, reply->size_bytes);
        *next++ = field("content-length", number);
    }
    if (is_grpc(s) && reply->failure) {
        snprintf(number, sizeof number, "%d", (int)reply->failure->code);
        grpc_encode_message(&message, slice_of(reply->failure->message));
        *next++ = field("grpc-status", number);
        *next++ = field("grpc-message", buf_string(&message));
    }
    for (const struct header *h = STAILQ_FIRST(&reply->headers); h; h = STAILQ_NEXT(h, link))
        *next++ = field(h->name, h->value);

    nghttp2_data_provider body = {.source.ptr = s, .read_callback = read_reply};
    int outcome = nghttp2_submit_response(s->session, s->id, fields, (size_t)(next - fields),
                                          has_body ? &body : NULL);
    buf_fini(&message);
    free(fields);
    return outcome == 0;
}

void stream_attend(struct stream *s)
{
    s->needs_attention = false;
    if (s->exchange && s->untaken.failed)
        cut(s);
    if (s->exchange)
        pass_body(s);
    const struct reply *reply = s->exchange ? exchange_reply(s->exchange) : NULL;
    if (!reply)
        return;
    if (s->is_answered)
        nghttp2_session_resume_data(s->session, s->id);
    else if (!submit_reply(s, reply))
        cut(s);
    s->is_answered = true;
}
