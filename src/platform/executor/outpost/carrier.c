#include "platform/executor/outpost/carrier.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/entropy.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/unix_socket.h"
#include "runner/bridge.h"

#define LOOPBACK "127.0.0.1"
#define PAUSE_SECONDS 0.02

struct passage {
    struct carrier *carrier;
    json_t *opening;
    int fd; /* if it is -1, the link is closed at once */
};

json_t *carrier_opening(const struct carrier *c, const char *op, json_t *members)
{
    json_t *opening = message_new(op, members);
    json_object_update_new(opening, json_pack("{si so ss}", "protocol", LINK_PROTOCOL, "post",
                                              json_of_count(c->post), "outpost", c->outpost));
    return opening;
}

static void carry(void *argument)
{
    struct passage p = *(struct passage *)argument;
    free(argument);
    struct err ignored;
    struct link *link =
        link_dial(p.carrier->ticket, p.opening, p.carrier->errands.cancel_fd, &ignored);
    if (link && p.fd >= 0)
        link_relay(link, p.fd);
    else if (p.fd >= 0)
        close(p.fd);
    link_close(link);
}

static void begin_passage(struct carrier *c, json_t *opening, int fd)
{
    struct passage *p = NEW(struct passage);
    *p = (struct passage){c, opening, fd};
    if (errands_start(&c->errands, "carrier", carry, p))
        return;
    json_decref(opening);
    if (fd >= 0)
        close(fd);
    free(p);
}

void carrier_answer(struct carrier *c, uint64_t call, const char *socket_path)
{
    begin_passage(c, carrier_opening(c, "answer", json_pack("{so}", "call", json_of_count(call))),
                  unix_socket_connect(socket_path, SOCK_NONBLOCK));
}

static void keep_door(void *argument)
{
    struct carrier *c = argument;
    while (errands_await(&c->errands, c->listener, INFINITY)) {
        int fd = accept4(c->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            errands_await(&c->errands, -1, PAUSE_SECONDS);
            continue;
        }
        socket_tune(fd);
        begin_passage(c, carrier_opening(c, "way", NULL), fd);
    }
}

bool carrier_init(struct carrier *c, const struct ticket *ticket, size_t post, struct err *err)
{
    *c = (struct carrier){ticket, post, .door.host = LOOPBACK};
    snprintf(c->outpost, sizeof c->outpost, "%s", entropy_text().text);
    errands_init(&c->errands);
    struct tcp_address address;
    tcp_address_parse(&address, LOOPBACK, 0);
    c->listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (c->listener < 0 || bind(c->listener, &address.any, address.size) != 0 ||
        listen(c->listener, SOMAXCONN) != 0 ||
        getsockname(c->listener, &address.any, &address.size) != 0)
        return err_system(err, "cannot listen on loopback");
    c->door.port = ntohs(address.four.sin_port);
    return errands_start(&c->errands, "door", keep_door, c) ||
           err_set(err, ERR_RESOURCE_EXHAUSTED, "cannot start a thread");
}

void carrier_fini(struct carrier *c)
{
    errands_fini(&c->errands);
    if (c->listener >= 0)
        close(c->listener);
}
