#include "net/tunnel.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>

#include "base/mem.h"
#include "net/destination.h"
#include "net/farewell.h"
#include "net/relay.h"

#define NEXT_ADDRESS_MS 3000U /* how long a silent address is given, when there is another */

struct tunnel {
    struct member member;
    const struct tunnels *tunnels;
    struct wire *client, *remote;
    struct endpoint target;
    struct event *timer;
    struct buf unsent; /* our own CONNECT, to the site's proxy */
    bool resolving;
    atomic_bool abandoned;
    size_t tried;

    /* These belong to the resolver while it works. */
    struct task task;
    struct buf password;
    struct destination to;
    unsigned refusal; /* an HTTP status, or 0 */
    struct err err;
};

/* Returns the status of the refusal, or 0. */
static unsigned find_addresses(struct tunnel *t)
{
    const struct gateway_service *service = t->tunnels->service;
    if (!t->password.size || !service->may_tunnel ||
        !service->may_tunnel(service->context, buf_slice(&t->password), &t->err)) {
        if (t->err.code == ERR_PERMISSION_DENIED)
            return MHD_HTTP_FORBIDDEN;
        err_format(&t->err, ERR_UNAUTHENTICATED,
                   "a tunnel to %s needs a valid token in the proxy's URL, as `trainyard env` sets",
                   t->target.host);
        return MHD_HTTP_PROXY_AUTHENTICATION_REQUIRED;
    }
    if (destination_find(t->tunnels->proxy, &t->target, &t->to, &t->err))
        return 0;
    return t->err.code == ERR_PERMISSION_DENIED ? MHD_HTTP_FORBIDDEN : MHD_HTTP_BAD_GATEWAY;
}

static void finish(struct tunnel *t)
{
    member_leave(&t->member);
    wire_close(t->client);
    wire_close(t->remote);
    event_free(t->timer);
    buf_fini(&t->unsent);
    buf_fini(&t->password);
    free(t);
}

static void refuse(struct tunnel *t, unsigned status)
{
    farewell_refuse(t->member.loop, t->client, status, &t->err);
    t->client = NULL;
    finish(t);
}

static void establish(struct tunnel *t)
{
    relay_start(t->member.loop, RELAY_TUNNEL, t->client, t->remote, TUNNEL_ESTABLISHED);
    t->client = t->remote = NULL;
    finish(t);
}

/* The status in a line such as "HTTP/1.1 200 OK", or 0. */
static unsigned status_of(struct slice head)
{
    char digits[4] = "";
    if (head.size < 12 || !slice_starts_with(head, SLICE("HTTP/1.")))
        return 0;
    memcpy(digits, head.data + 9, 3);
    return (unsigned)strtoul(digits, NULL, 10);
}

static void on_upstream_change(void *owner)
{
    struct tunnel *t = owner;
    char *bytes = t->member.loop->scratch;
    bool is_all, has_broken = !wire_flush(t->remote, &t->unsent);
    ssize_t got = wire_peek(t->remote, bytes, OPENING_MAX_BYTES, &is_all);
    struct slice seen = {bytes, (size_t)MAX(got, 0)}, head = {bytes, head_size(seen)};
    if (!head.size && !is_all && !has_broken && seen.size < OPENING_MAX_BYTES)
        return;
    unsigned status = status_of(head);
    if (status / 100 == 2 && wire_read(t->remote, bytes, head.size) == (ssize_t)head.size) {
        establish(t);
        return;
    }
    err_format(&t->err, ERR_UNAVAILABLE, "the site's proxy, %s, gave no tunnel to %s",
               t->to.upstream->endpoint.host, t->target.host);
    if (status)
        err_append(&t->err, ": it answered %u", status);
    refuse(t, MHD_HTTP_BAD_GATEWAY);
}

static void ask_upstream(struct tunnel *t)
{
    const struct endpoint *to = &t->target;
    buf_printf(&t->unsent, "CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n", to->host, to->port,
               to->host, to->port);
    if (t->to.upstream->authorization)
        buf_printf(&t->unsent, "Proxy-Authorization: %s\r\n", t->to.upstream->authorization);
    buf_add(&t->unsent, SLICE("\r\n"));
    t->tried = t->to.count;
    timer_start(t->timer, t->member.loop->limits.opening_ms);
    wire_watch(t->remote, on_upstream_change, t);
}

static void try_next_address(struct tunnel *t, int cause);

static void on_connecting_change(void *owner)
{
    struct tunnel *t = owner;
    if (poll(&(struct pollfd){t->remote->fd, POLLOUT}, 1, 0) <= 0)
        return;
    int cause = 0;
    getsockopt(t->remote->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause)
        try_next_address(t, cause);
    else if (t->to.upstream)
        ask_upstream(t);
    else
        establish(t);
}

/* Returns 0, or the number of the error. */
static int start_connecting(struct tunnel *t, const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int cause = connect(fd, &address->any, address->size) == 0 ? 0 : errno;
    t->remote = wire_open(t->member.loop, fd);
    return cause == EINPROGRESS ? 0 : cause;
}

/* `cause` is why the one before failed. */
static void try_next_address(struct tunnel *t, int cause)
{
    while (t->tried < t->to.count) {
        wire_close(t->remote);
        t->remote = NULL;
        cause = start_connecting(t, &t->to.addresses[t->tried++]);
        if (cause == 0) {
            unsigned limit_ms = t->member.loop->limits.opening_ms;
            bool is_last = t->tried == t->to.count;
            timer_start(t->timer, is_last ? limit_ms : MIN(limit_ms, NEXT_ADDRESS_MS));
            wire_watch(t->remote, on_connecting_change, t);
            return;
        }
    }
    const struct endpoint *to = t->to.upstream ? &t->to.upstream->endpoint : &t->target;
    errno = cause;
    err_format_errno(&t->err, "cannot reach %s%s:%u", t->to.upstream ? "the site's proxy, " : "",
                     to->host, to->port);
    refuse(t, cause == ETIMEDOUT ? MHD_HTTP_GATEWAY_TIMEOUT : MHD_HTTP_BAD_GATEWAY);
}

static void on_timer(int fd, short what, void *owner)
{
    try_next_address(owner, ETIMEDOUT);
}

static void on_resolved(void *owner)
{
    struct tunnel *t = owner;
    t->resolving = false;
    if (t->abandoned)
        finish(t);
    else if (t->refusal)
        refuse(t, t->refusal);
    else
        try_next_address(t, EHOSTUNREACH);
}

static void resolve(void *owner)
{
    struct tunnel *t = owner;
    if (!t->abandoned)
        t->refusal = find_addresses(t);
    t->task.run = on_resolved;
    loop_post(t->tunnels->loop, &t->task);
}

static void stop(void *owner, bool at_once)
{
    struct tunnel *t = owner;
    t->abandoned = true;
    if (!t->resolving)
        finish(t);
}

void tunnel_open(const struct tunnels *tunnels, struct wire *client, const struct opening *request)
{
    struct tunnel *t = NEW(struct tunnel);
    t->tunnels = tunnels;
    t->client = client;
    t->target = request->target;
    t->timer = loop_event(tunnels->loop, -1, 0, on_timer, t);
    t->unsent = BUF_WITH_LIMIT(2 * OPENING_MAX_BYTES);
    t->password = BUF_WITH_LIMIT(OPENING_MAX_BYTES);
    if (!opening_password(request->authorization, &t->password))
        buf_clear(&t->password);
    wire_watch(client, NULL, NULL);
    member_join(&t->member, tunnels->loop, stop, t);
    t->resolving = true;
    t->task = (struct task){resolve, t};
    workers_submit(tunnels->resolvers, &t->task);
}
