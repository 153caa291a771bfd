#include "platform/executor/remote/switchboard.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/executor/remote/shipment.h"
#include "runner/bridge.h"

#define MOST_STRANGERS 256
#define WAYS_FOR_A_REPLICA 512 /* each takes a thread and two descriptors */
#define PAUSE_SECONDS 0.02
#define LISTEN_TRIES 25

struct visit {
    struct switchboard *board;
    int fd;
};

static void carry_to_server(struct switchboard *b, struct link *link)
{
    pthread_mutex_lock(&b->gangs->lock);
    struct remote_gang *g = gangs_find(b->gangs, link_gang(link));
    bool may = g && g->is_launched && g->ways < g->replica_count * WAYS_FOR_A_REPLICA;
    if (may)
        g->ways++;
    pthread_mutex_unlock(&b->gangs->lock);
    if (!may)
        return;
    struct err ignored;
    int fd = socket_dial(&b->server, b->errands.cancel_fd, &ignored);
    if (fd >= 0)
        link_relay(link, fd);
    pthread_mutex_lock(&b->gangs->lock);
    if ((g = gangs_find(b->gangs, link_gang(link)))) /* it may have been freed meanwhile */
        g->ways--;
    pthread_mutex_unlock(&b->gangs->lock);
}

static void carry_call(struct switchboard *b, struct link *link, const json_t *opening)
{
    pthread_mutex_lock(&b->gangs->lock);
    const struct remote_gang *g = gangs_find(b->gangs, link_gang(link));
    int fd = g && session_seat(g, opening)
                 ? calls_take(&b->calls, g, json_get_count(opening, "call"))
                 : -1;
    pthread_mutex_unlock(&b->gangs->lock);
    if (fd >= 0)
        link_relay(link, fd);
}

static void ship_model(struct switchboard *b, struct link *link, const json_t *opening)
{
    pthread_mutex_lock(&b->gangs->lock);
    const struct remote_gang *g = gangs_find(b->gangs, link_gang(link));
    const struct remote_replica *r = g && g->is_launched && session_seat(g, opening)
                                         ? gang_replica(g, json_get_string(opening, "replica"))
                                         : NULL;
    struct path folder = path_format("%s", r && r->model_folder ? r->model_folder : "");
    pthread_mutex_unlock(&b->gangs->lock);
    if (*folder.text)
        shipment_send(link, folder.text);
}

static void answer(struct switchboard *b, struct link *link, json_t *opening)
{
    struct err ignored;
    if (message_is(opening, "seat"))
        session_run(b->gangs, &b->calls, link, opening, b->errands.cancel_fd);
    else if (message_is(opening, "way"))
        carry_to_server(b, link);
    else if (message_is(opening, "answer"))
        carry_call(b, link, opening);
    else if (message_is(opening, "model"))
        ship_model(b, link, opening);
    else if (message_is(opening, "doctor") && strcmp(link_gang(link), DOCTOR_GANG) == 0)
        (void)!link_send(link,
                         message_new("node", json_pack("{so sI}", "node", json_deep_copy(b->node),
                                                       "time", (json_int_t)timestamp_now())),
                         NO_BYTES, &ignored);
}

static void receive(void *argument)
{
    struct visit visit = *(struct visit *)argument;
    free(argument);
    struct switchboard *b = visit.board;
    struct err ignored;
    struct link *link = link_accept(visit.fd, &b->key, b->errands.cancel_fd, &ignored);
    json_t *opening = link ? link_receive_opening(link, &ignored) : NULL;
    b->strangers--;
    if (opening)
        answer(b, link, opening);
    json_decref(opening);
    link_close(link);
}

static bool admit(struct switchboard *b)
{
    int fd = b->strangers < MOST_STRANGERS
                 ? accept4(b->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                 : -1;
    if (fd < 0)
        return false;
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){b, fd};
    b->strangers++;
    if (errands_start(&b->errands, "outpost", receive, visit))
        return true;
    b->strangers--;
    free(visit);
    close(fd);
    return false;
}

static void operate(void *argument)
{
    struct switchboard *b = argument;
    while (errands_await(&b->errands, b->listener, INFINITY))
        if (!admit(b))
            errands_await(&b->errands, -1, PAUSE_SECONDS);
}

static int listen_at(const char *host, unsigned port)
{
    struct tcp_address address;
    errno = EADDRNOTAVAIL;
    if (!tcp_address_parse(&address, host, port))
        return -1;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, &address.any, address.size) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* A process that a killed server had just forked holds its port for a moment longer. */
static int listen_patiently(const struct host_port *address)
{
    for (int tries = 1;; tries++) {
        int fd = listen_at(*address->host ? address->host : "::", address->port);
        if (fd < 0 && !*address->host && errno != EADDRINUSE)
            fd = listen_at("0.0.0.0", address->port);
        if (fd >= 0 || errno != EADDRINUSE || tries == LISTEN_TRIES)
            return fd;
        poll(NULL, 0, (int)(PAUSE_SECONDS * 1000));
    }
}

bool switchboard_open(struct switchboard *b, const struct host_port *address, struct err *err)
{
    if ((b->listener = listen_patiently(address)) < 0) {
        err_format_errno(err, "cannot listen for nodes on %s", host_port_format(address).text);
        err_append(err, "; executor.listen takes a numeric address of this machine, and a port");
        return false;
    }
    errands_init(&b->errands);
    if (errands_start(&b->errands, "switchboard", operate, b))
        return true;
    switchboard_close(b);
    return err_set(err, ERR_RESOURCE_EXHAUSTED, "cannot start a thread");
}

void switchboard_close(struct switchboard *b)
{
    errands_fini(&b->errands);
    close(b->listener);
}
