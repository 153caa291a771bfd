#include "runner/bridge.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"

#define CHUNK_BYTES (32 * KIB)
#define EVENTS_AT_ONCE 64
#define OUT_OF_DESCRIPTORS_PAUSE_MS 20

enum side { CLIENT, TARGET };

struct end {
    struct link *link;
    int fd;
    uint32_t watched;
    bool has_ended;    /* it will send no more */
    size_t sent, size; /* of the bytes that came from it */
    char bytes[CHUNK_BYTES];
};

struct link {
    LIST_ENTRY(link) siblings;
    bool is_over;
    struct end ends[2];
};

struct bridge {
    int epoll, listener;
    struct tcp_address target;
    bool refuses;
    LIST_HEAD(, link) links, finished;
};

bool tcp_address_parse(struct tcp_address *a, const char *numeric_host, unsigned port)
{
    *a = (struct tcp_address){.four = {AF_INET, htons((uint16_t)port)}, .size = sizeof a->four};
    if (inet_pton(AF_INET, numeric_host, &a->four.sin_addr) == 1)
        return true;
    *a = (struct tcp_address){.six = {AF_INET6, htons((uint16_t)port)}, .size = sizeof a->six};
    return inet_pton(AF_INET6, numeric_host, &a->six.sin6_addr) == 1;
}

static struct end *other_end(struct end *end)
{
    return &end->link->ends[end == &end->link->ends[CLIENT] ? TARGET : CLIENT];
}

/* It is freed later, since an event that is already in hand may name it. */
static void finish(struct bridge *b, struct link *link)
{
    for (struct end *end = link->ends; end <= &link->ends[TARGET]; end++) {
        if (end->watched) /* a child that has yet to exec holds the socket too */
            epoll_ctl(b->epoll, EPOLL_CTL_DEL, end->fd, NULL);
        if (end->fd >= 0)
            close(end->fd);
    }
    link->is_over = true;
    LIST_REMOVE(link, siblings);
    LIST_INSERT_HEAD(&b->finished, link, siblings);
}

static void free_finished(struct bridge *b)
{
    for (struct link *link = LIST_FIRST(&b->finished), *next; link; link = next) {
        next = LIST_NEXT(link, siblings);
        free(link);
    }
    LIST_INIT(&b->finished);
}

/* An end that waits for nothing leaves the set, which would otherwise report its hang-up forever.
 */
static bool watch(const struct bridge *b, struct end *end)
{
    uint32_t wanted =
        (end->has_ended || end->size ? 0 : EPOLLIN) | (other_end(end)->size ? EPOLLOUT : 0);
    if (wanted == end->watched)
        return true;
    int change = !wanted ? EPOLL_CTL_DEL : end->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    end->watched = wanted;
    return epoll_ctl(b->epoll, change, end->fd, &(struct epoll_event){wanted, {end}}) == 0;
}

/* A side that takes no more may have answered first, as a server does to a body that is too large.
 * So what is meant for it is dropped, and its answer is still read. */
static bool pass_on(struct end *from)
{
    if (!from->size)
        return true;
    ssize_t sent = write(other_end(from)->fd, from->bytes + from->sent, from->size - from->sent);
    if (sent < 0 && errno == EAGAIN)
        return true;
    from->sent += (size_t)MAX(sent, 0);
    if (sent < 0 || from->sent == from->size)
        from->sent = from->size = 0;
    from->has_ended |= sent < 0;
    return sent >= 0 || from == &from->link->ends[CLIENT];
}

static bool take_from(const struct bridge *b, struct end *from)
{
    if (from->has_ended || from->size)
        return true;
    ssize_t got = read(from->fd, from->bytes, sizeof from->bytes);
    if (got < 0)
        return errno == EAGAIN;
    if (got == 0) {
        from->has_ended = true;
        shutdown(other_end(from)->fd, SHUT_WR);
        return true;
    }
    from->size = (size_t)got;
    return !(b->refuses && from == &from->link->ends[CLIENT]) && pass_on(from);
}

static void serve(struct bridge *b, struct end *end, uint32_t events)
{
    struct end *other = other_end(end);
    bool lives = pass_on(other) && (events == EPOLLOUT || take_from(b, end)) &&
                 !(end->has_ended && other->has_ended) && watch(b, end) && watch(b, other);
    if (!lives)
        finish(b, end->link);
}

static void join(struct bridge *b, int client)
{
    struct link *link = NEW(struct link);
    LIST_INSERT_HEAD(&b->links, link, siblings);
    int target = socket(b->target.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    for (enum side side = CLIENT; side <= TARGET; side++) {
        link->ends[side].link = link;
        link->ends[side].fd = side == CLIENT ? client : target;
        setsockopt(link->ends[side].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    if (b->refuses || (connect(target, &b->target.any, b->target.size) && errno != EINPROGRESS) ||
        !watch(b, &link->ends[CLIENT]) || !watch(b, &link->ends[TARGET]))
        finish(b, link);
}

static void accept_one(struct bridge *b)
{
    int client = accept4(b->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0)
        join(b, client);
    else if (errno != EAGAIN && errno != ECONNABORTED) /* the listener stays readable */
        poll(NULL, 0, OUT_OF_DESCRIPTORS_PAUSE_MS);
}

void bridge_carry(struct bridge *b)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(b->epoll, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct end *end = events[i].data.ptr;
        if (!end)
            accept_one(b);
        else if (!end->link->is_over)
            serve(b, end, events[i].events);
    }
    free_finished(b);
}

static void close_listener(struct bridge *b)
{
    if (b->listener >= 0) {
        epoll_ctl(b->epoll, EPOLL_CTL_DEL, b->listener, NULL);
        close(b->listener);
    }
    b->listener = -1;
}

static bool is_answering(const struct bridge *b)
{
    const struct link *link;
    LIST_FOREACH(link, &b->links, siblings)
    {
        if (!link->ends[TARGET].has_ended)
            return true;
    }
    return false;
}

void bridge_drain(struct bridge *b, double seconds)
{
    close_listener(b);
    double deadline = clock_seconds() + seconds;
    while (is_answering(b) && seconds > 0) {
        poll(&(struct pollfd){b->epoll, POLLIN}, 1, (int)(seconds * 1000) + 1);
        bridge_carry(b);
        seconds = deadline - clock_seconds();
    }
}

struct bridge *bridge_new(int listener, const struct tcp_address *target, struct err *err)
{
    struct rlimit files; /* each connection takes two */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    struct bridge *b = NEW(struct bridge);
    *b = (struct bridge){epoll_create1(EPOLL_CLOEXEC), listener, *target};
    if (b->epoll >= 0 &&
        epoll_ctl(b->epoll, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN}) == 0)
        return b;
    err_format_errno(err, "cannot relay connections");
    bridge_free(b);
    return NULL;
}

void bridge_free(struct bridge *b)
{
    if (!b)
        return;
    close_listener(b);
    while (!LIST_EMPTY(&b->links))
        finish(b, LIST_FIRST(&b->links));
    free_finished(b);
    if (b->epoll >= 0)
        close(b->epoll);
    free(b);
}

int bridge_descriptor(const struct bridge *b)
{
    return b->epoll;
}

void bridge_refuse(struct bridge *b, bool refuses)
{
    b->refuses = refuses;
}
