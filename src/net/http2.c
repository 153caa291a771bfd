#include "net/http2.h"

#include "base/mem.h"
#include "net/farewell.h"
#include "net/http2_stream.h"

#define MAX_STREAMS 128
#define CONNECTION_WINDOW_BYTES (16 * MIB) /* the streams' own windows are what bounds memory */
#define BATCH_BYTES (128 * KIB)            /* of frames, for one write */

struct connection {
    struct member member;
    struct exchanges *exchanges;
    struct wire *wire;
    struct caller caller;
    nghttp2_session *session;
    LIST_HEAD(, stream) streams;
    struct buf unsent;
    bool is_idle, is_going_away;
};

static struct stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static int on_headers_start(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct connection *c = owner;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    const struct loop *loop = c->member.loop;
    if (loop->member_count >= loop->limits.members && !LIST_EMPTY(&c->streams)) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  NGHTTP2_REFUSED_STREAM);
        return 0;
    }
    struct stream *s = stream_new(c->exchanges, &c->caller, session, c->wire, frame->hd.stream_id);
    LIST_INSERT_HEAD(&c->streams, s, link);
    return nghttp2_session_set_stream_user_data(session, s->id, s);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *owner)
{
    struct stream *s = stream_of(session, frame->hd.stream_id);
    if (s && s->exchange && !s->has_begun)
        exchange_note_header(s->exchange, (struct slice){(const char *)name, name_size},
                             (struct slice){(const char *)value, value_size});
    return 0;
}

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame_received(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct connection *c = owner;
    struct stream *s = stream_of(session, frame->hd.stream_id);
    if (s && s->exchange && !s->has_begun && frame->hd.type == NGHTTP2_HEADERS) {
        s->has_begun = true;
        c->is_idle = false;
        member_work(&c->member);
        exchange_begin(s->exchange, ends_stream(frame));
    }
    if (s && ends_stream(frame))
        stream_end_request(s);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *owner)
{
    struct stream *s = stream_of(session, id);
    if (s)
        stream_receive(s, (struct slice){(const char *)data, size});
    return nghttp2_session_consume_connection(session, size);
}

/* A gRPC client that has its answer is asked to stop sending (RFC 9113, section 8.1). curl would
 * take that for an error and drop the answer, so the rest of a REST body is read instead. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    int32_t id = frame->hd.stream_id;
    const struct stream *s = ends_stream(frame) ? stream_of(session, id) : NULL;
    if (s && s->exchange && !s->request_ended && exchange_head(s->exchange)->is_grpc)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *owner)
{
    struct stream *s = stream_of(session, id);
    if (s) {
        LIST_REMOVE(s, link);
        stream_free(s);
    }
    return 0;
}

static bool receive(struct connection *c)
{
    struct loop *loop = c->member.loop;
    ssize_t got = wire_read(c->wire, loop->scratch, sizeof loop->scratch);
    if (got <= 0)
        return got == WIRE_AGAIN;
    wire_poke(c->wire);
    return nghttp2_session_mem_recv(c->session, (const uint8_t *)loop->scratch, (size_t)got) >= 0;
}

static bool send_batch(struct connection *c)
{
    while (c->unsent.size < BATCH_BYTES) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(c->session, &frame);
        if (size <= 0)
            return size == 0 && wire_flush(c->wire, &c->unsent);
        buf_add(&c->unsent, (struct slice){(const char *)frame, (size_t)size});
    }
    bool ok = wire_flush(c->wire, &c->unsent);
    if (!c->unsent.size)
        wire_poke(c->wire);
    return ok;
}

static void finish(struct connection *c)
{
    nghttp2_session_del(c->session);
    for (struct stream *s = LIST_FIRST(&c->streams), *next; s; s = next) {
        next = LIST_NEXT(s, link);
        stream_free(s);
    }
    member_leave(&c->member);
    wire_close(c->wire);
    buf_fini(&c->unsent);
    free(c);
}

/* An exchange under way keeps its own deadlines. Pings do not keep a connection open. */
static void note_if_idle(struct connection *c)
{
    for (const struct stream *s = LIST_FIRST(&c->streams); s; s = LIST_NEXT(s, link))
        if (s->has_begun && s->exchange)
            return;
    if (!c->is_idle)
        member_idle(&c->member, c->member.loop->limits.idle_ms);
    c->is_idle = true;
}

static void on_change(void *owner)
{
    struct connection *c = owner;
    /* A client that does not read is not read either, or our answers to it would pile up. */
    bool ok = wire_flush(c->wire, &c->unsent) && (c->unsent.size || receive(c));
    for (struct stream *s = LIST_FIRST(&c->streams); ok && s; s = LIST_NEXT(s, link))
        if (s->needs_attention)
            stream_attend(s);
    ok = ok && send_batch(c);
    if (ok && (nghttp2_session_want_read(c->session) || nghttp2_session_want_write(c->session))) {
        note_if_idle(c);
        return;
    }
    if (ok) {
        farewell_start(c->member.loop, c->wire, buf_slice(&c->unsent));
        c->wire = NULL;
    }
    finish(c);
}

static void stop(void *owner, bool at_once)
{
    struct connection *c = owner;
    if (!c->is_going_away)
        nghttp2_submit_goaway(c->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(c->session), NGHTTP2_NO_ERROR,
                              NULL, 0);
    c->is_going_away = true;
    wire_poke(c->wire);
    if (at_once) {
        send_batch(c);
        finish(c);
    }
}

static bool open_session(struct connection *c)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool ok = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;
    if (ok) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_headers_start);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        ok = nghttp2_session_server_new2(&c->session, callbacks, c, options) == 0;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);

    nghttp2_settings_entry streams = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS};
    return ok && nghttp2_submit_settings(c->session, NGHTTP2_FLAG_NONE, &streams, 1) == 0 &&
           nghttp2_session_set_local_window_size(c->session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW_BYTES) == 0;
}

void http2_serve(struct exchanges *exchanges, struct wire *wire, const struct caller *caller)
{
    struct connection *c = NEW(struct connection);
    c->exchanges = exchanges;
    c->wire = wire;
    c->caller = *caller;
    c->unsent = BUF_WITH_LIMIT(2 * BATCH_BYTES);
    c->is_idle = true;
    member_join(&c->member, exchanges->loop, stop, c);
    member_idle(&c->member, exchanges->loop->limits.opening_ms);
    if (open_session(c))
        wire_watch(wire, on_change, c);
    else
        finish(c);
}
