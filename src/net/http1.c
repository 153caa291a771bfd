#include "net/http1.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>

#include "base/mem.h"
#include "net/farewell.h"

#define MAX_CONNECTIONS 65536U /* the gateway's own limit comes first */
#define CONNECTION_BYTES (64 * KIB)
#define BLOCK_BYTES (256 * KIB)
#define SMALL_BYTES (64 * KIB) /* a reply sent in one write, or a body that is worth dropping */
#define DROP_SECONDS 1U /* of silence in a body that is being dropped, before we answer anyway */
#define LOOKOUT_REST_MS 10U
#define LONGEST_REST_MS 160U /* on a connection that is much used, where looking costs most */
#define NEVER_SECONDS (24 * 3600U)

struct http1 {
    struct exchanges *exchanges;
    struct MHD_Daemon *daemon;
    struct event *activity, *timer;
};

/* What has come of the request so far. */
enum part { PART_LINE, PART_HEADERS, PART_SOME_BODY, PART_ALL };

struct connection {
    struct member member;
    struct http1 *server;
    struct MHD_Connection *mhd;
    int fd;
    struct caller caller;
    struct event *lookout, *lookout_rest;
    unsigned rest_ms;
    struct buf last_words;
    bool is_suspended, is_cut;

    struct exchange *exchange; /* NULL between requests */
    enum part part;
    uint64_t received_bytes;
    bool is_answered;
};

static void run_daemon(int fd, short what, void *owner)
{
    struct http1 *server = owner;
    MHD_run(server->daemon);
    MHD_UNSIGNED_LONG_LONG delay_ms;
    if (MHD_get_timeout(server->daemon, &delay_ms) != MHD_YES)
        event_del(server->timer);
    else
        timer_start(server->timer, (unsigned)MIN(delay_ms, UINT_MAX));
}

static void run_daemon_soon(struct http1 *server)
{
    event_active(server->activity, EV_READ, 0);
}

static void suspend(struct connection *c)
{
    MHD_suspend_connection(c->mhd);
    c->is_suspended = true;
    if (exchange_is_paused(c->exchange) && !evtimer_pending(c->lookout_rest, NULL))
        event_add(c->lookout, NULL);
}

static void resume(struct connection *c)
{
    if (c->is_suspended)
        MHD_resume_connection(c->mhd);
    c->is_suspended = false;
    run_daemon_soon(c->server);
}

/* Our deadlines are kept by the loop. But libmicrohttpd attends to a connection that has a timeout
 * of its own before it reads from it, and so answers a client that has closed its sending half. */
static void set_timeout(struct connection *c, unsigned seconds)
{
    MHD_set_connection_option(c->mhd, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static bool is_small(const struct reply *reply)
{
    return reply->ready.size == reply->size_bytes && reply->size_bytes <= SMALL_BYTES;
}

static void wake(void *link)
{
    struct connection *c = link;
    const struct reply *reply = exchange_reply(c->exchange);
    if (reply && is_small(reply) && c->part != PART_ALL)
        set_timeout(c, DROP_SECONDS);
    resume(c);
}

static void cut(void *link)
{
    struct connection *c = link;
    c->is_cut = true;
    shutdown(c->fd, SHUT_RDWR);
    resume(c);
}

static const struct transport transport = {wake, cut};

/* libmicrohttpd misses a client's leaving in two ways. It does not watch a suspended connection,
 * and it waits for a new edge after a short read, though the end came with those last bytes. */
static void on_lookout(int fd, short what, void *owner)
{
    struct connection *c = owner;
    char byte;
    ssize_t got = recv(fd, &byte, 1, MSG_PEEK);
    c->rest_ms = CLAMP(2 * c->rest_ms, LOOKOUT_REST_MS, LONGEST_REST_MS);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        timer_start(c->lookout_rest, c->rest_ms);
    else if (c->exchange && exchange_is_paused(c->exchange))
        cut(c);
    else
        shutdown(fd, SHUT_RD); /* changes nothing, but makes that edge */
}

static void on_lookout_rested(int fd, short what, void *owner)
{
    struct connection *c = owner;
    event_add(c->lookout, NULL);
}

static void stop(void *owner, bool at_once)
{
    struct connection *c = owner;
    if (at_once || !c->exchange)
        cut(c);
}

static ssize_t read_reply(void *owner, uint64_t position, char *out, size_t size)
{
    struct connection *c = owner;
    if (c->is_cut)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t taken = exchange_take_reply(c->exchange, out, size);
    if (taken == 0)
        suspend(c);
    return (ssize_t)taken;
}

static bool is_framed_twice(const struct connection *c)
{
    return exchange_header(c->exchange, "transfer-encoding") &&
           exchange_header(c->exchange, "content-length");
}

static enum MHD_Result send_reply(struct connection *c, const struct reply *reply)
{
    struct MHD_Response *response =
        is_small(reply) ? MHD_create_response_from_buffer(
                              reply->ready.size, (void *)reply->ready.data, MHD_RESPMEM_MUST_COPY)
                        : MHD_create_response_from_callback(reply->size_bytes, BLOCK_BYTES,
                                                            read_reply, c, NULL);
    if (!response)
        return MHD_NO;
    for (const struct header *h = STAILQ_FIRST(&reply->headers); h; h = STAILQ_NEXT(h, link))
        MHD_add_response_header(response, h->name, h->value);
    if (c->member.loop->stopping || is_framed_twice(c))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    set_timeout(c, NEVER_SECONDS);
    c->is_answered = true;
    enum MHD_Result result = MHD_queue_response(c->mhd, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

/* libmicrohttpd cannot answer in the middle of a body, so such an answer is sent once it has let go
 * of the connection. */
static void write_last_words(struct connection *c, const struct reply *reply)
{
    struct buf *out = &c->last_words;
    buf_printf(out, "HTTP/1.1 %u %s\r\nConnection: close\r\n", reply->status,
               MHD_get_reason_phrase_for(reply->status));
    for (const struct header *h = STAILQ_FIRST(&reply->headers); h; h = STAILQ_NEXT(h, link))
        buf_printf(out, "%s: %s\r\n", h->name, h->value);
    if (reply->status != MHD_HTTP_NO_CONTENT)
        buf_printf(out, "Content-Length: %zu\r\n", reply->ready.size);
    buf_add(out, SLICE("\r\n"));
    if (!reply->is_bodiless)
        buf_add(out, reply->ready);
    c->is_answered = true;
}

/* Dropping the rest of a small body keeps the connection open for the next request. */
static bool should_answer_early(const struct connection *c, const struct reply *reply)
{
    int64_t length = exchange_head(c->exchange)->content_length;
    bool awaits_leave = c->part == PART_HEADERS && exchange_header(c->exchange, "expect");
    return is_small(reply) &&
           (awaits_leave || length < 0 || (uint64_t)length > c->received_bytes + SMALL_BYTES);
}

static enum MHD_Result note_header(void *exchange, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    if (name[0] != ':') /* as a folded line can make it */
        exchange_note_header(exchange, slice_of(name), slice_of(value ? value : ""));
    return MHD_YES;
}

static void begin(struct connection *c, const char *method)
{
    member_work(&c->member);
    set_timeout(c, NEVER_SECONDS);
    c->part = PART_HEADERS;
    exchange_note_header(c->exchange, SLICE(":method"), slice_of(method));
    MHD_get_connection_values(c->mhd, MHD_HEADER_KIND, note_header, c->exchange);
    exchange_begin(c->exchange, true);
}

/* Under "Transfer-Encoding: identity", libmicrohttpd would wait for a body until the client closed.
 * So an empty one is ended here, and the answer is the connection's last words. */
static enum MHD_Result answer_without_body(struct connection *c)
{
    if (c->part != PART_ALL) {
        c->part = PART_ALL;
        exchange_end_body(c->exchange);
    }
    const struct reply *reply = exchange_reply(c->exchange);
    if (!reply) {
        suspend(c);
        return MHD_YES;
    }
    if (is_small(reply))
        write_last_words(c, reply);
    return MHD_NO;
}

/* Called for the headers, for each piece of the body and at its end; after a suspension, the same
 * call is made again. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *mhd, const char *url,
                                  const char *method, const char *version, const char *piece,
                                  size_t *piece_size, void **state)
{
    struct connection *c = *state;
    struct exchange *x = c->exchange;
    if (c->is_cut)
        return MHD_NO;
    if (c->part == PART_LINE) {
        begin(c, method);
    } else if (*piece_size) {
        size_t taken = exchange_offer(x, (struct slice){piece, *piece_size});
        *piece_size -= taken;
        c->received_bytes += taken;
    } else if (c->part == PART_SOME_BODY) {
        c->part = PART_ALL;
        exchange_end_body(x);
    }

    if (exchange_head(x)->content_length == 0 && is_framed_twice(c))
        return answer_without_body(c);
    const struct reply *reply = exchange_reply(x);
    if (reply && c->part == PART_ALL)
        return send_reply(c, reply);
    if (reply && should_answer_early(c, reply)) {
        write_last_words(c, reply);
        return MHD_NO;
    }
    /* Going past the headers sends "100 Continue", so that waits until the body is wanted. */
    if (c->part == PART_HEADERS &&
        (reply || exchange_wants_body(x) || exchange_head(x)->content_length == 0))
        c->part = PART_SOME_BODY;
    if (c->part != PART_SOME_BODY || *piece_size)
        suspend(c);
    return MHD_YES;
}

static void *on_request_line(void *context, const char *target, struct MHD_Connection *mhd)
{
    struct connection *c =
        MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    c->exchange = exchange_new(c->server->exchanges, &c->caller, &transport, c);
    c->part = PART_LINE;
    c->received_bytes = 0;
    c->is_answered = false;
    exchange_note_header(c->exchange, SLICE(":path"), slice_of(target ? target : ""));
    member_idle(&c->member, c->member.loop->limits.opening_ms);
    return c;
}

static void on_request_done(void *context, struct MHD_Connection *mhd, void **state,
                            enum MHD_RequestTerminationCode why)
{
    struct connection *c = *state;
    if (!c || !c->exchange)
        return;
    const struct reply *reply = exchange_reply(c->exchange);
    if (why == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED && reply && !c->is_answered &&
        is_small(reply))
        write_last_words(c, reply);
    exchange_detach(c->exchange);
    c->exchange = NULL;
    if (why == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        set_timeout(c, 0);
    member_idle(&c->member, c->member.loop->limits.idle_ms);
}

static bool is_socket_pair(int fd)
{
    struct address own = {.size = sizeof own.storage};
    return getsockname(fd, &own.any, &own.size) == 0 && own.any.sa_family == AF_UNIX &&
           own.size == sizeof(sa_family_t);
}

static struct connection *open_connection(struct http1 *server, struct MHD_Connection *mhd)
{
    struct loop *loop = server->exchanges->loop;
    struct connection *c = NEW(struct connection);
    c->server = server;
    c->mhd = mhd;
    c->fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    c->caller =
        caller_of(MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
                  is_socket_pair(c->fd));
    c->lookout = loop_event(loop, c->fd, EV_READ, on_lookout, c);
    c->lookout_rest = loop_event(loop, -1, 0, on_lookout_rested, c);
    timer_start(c->lookout_rest, LOOKOUT_REST_MS);
    c->last_words = BUF_WITH_LIMIT(SMALL_BYTES + CONNECTION_BYTES);
    member_join(&c->member, loop, stop, c);
    member_idle(&c->member, loop->limits.opening_ms);
    return c;
}

static void close_connection(struct connection *c)
{
    struct loop *loop = c->member.loop;
    if (c->exchange)
        exchange_detach(c->exchange);
    event_free(c->lookout);
    event_free(c->lookout_rest);
    int fd = c->is_cut ? -1 : fcntl(c->fd, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0)
        farewell_start(loop, wire_open(loop, fd), buf_slice(&c->last_words));
    member_leave(&c->member);
    buf_fini(&c->last_words);
    free(c);
}

static void on_connection(void *server, struct MHD_Connection *mhd, void **state,
                          enum MHD_ConnectionNotificationCode what)
{
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *state = open_connection(server, mhd);
    else
        close_connection(*state);
}

void http1_serve(struct http1 *server, int fd, const struct address *peer)
{
    MHD_add_connection(server->daemon, fd, &peer->any, peer->size); /* closes `fd` if it fails */
    run_daemon_soon(server);
}

struct http1 *http1_start(struct exchanges *exchanges, struct err *err)
{
    struct http1 *server = NEW(struct http1);
    server->exchanges = exchanges;
    /* TURBO also keeps it from shutting a socket down, which would cut off the last words. */
    // clang-format off
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_TURBO | MHD_ALLOW_SUSPEND_RESUME,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_done, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_END);
    // clang-format on
    if (!server->daemon) {
        err_format_errno(err, "cannot start the HTTP server");
        free(server);
        return NULL;
    }
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->activity =
        loop_event(exchanges->loop, epoll_fd, EV_READ | EV_PERSIST, run_daemon, server);
    server->timer = loop_event(exchanges->loop, -1, 0, run_daemon, server);
    event_add(server->activity, NULL);
    return server;
}

void http1_stop(struct http1 *server)
{
    if (!server)
        return;
    event_free(server->activity);
    event_free(server->timer);
    MHD_stop_daemon(server->daemon);
    free(server);
}
