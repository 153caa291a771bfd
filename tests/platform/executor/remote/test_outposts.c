/* Links between an outpost and the server, and what an outpost makes of a plan. It also runs under
 * ThreadSanitizer. */
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "platform/executor/late.h"
#include "platform/executor/outpost/localise.h"
#include "platform/executor/outpost/reach.h"
#include "platform/executor/remote/errands.h"
#include "platform/executor/remote/shipment.h"
#include "runner/bridge.h"
#include "support/scratch.h"
#include "support/test.h"

#define LARGE_BYTES (3 * MIB + 17)

static const struct link_key site_key = {"the site's key"};

/* A server that takes one link, and gives it to `serve`. */
struct desk {
    void (*serve)(struct desk *desk, struct link *link);
    int listener, socket;
    bool has_accepted;
    struct ticket ticket;
    struct errands errands;
};

static void attend(void *argument)
{
    struct desk *d = argument;
    struct err ignored;
    if (!errands_await(&d->errands, d->listener, INFINITY))
        return;
    struct link *link = link_accept(accept4(d->listener, NULL, NULL, SOCK_NONBLOCK), &site_key,
                                    d->errands.cancel_fd, &ignored);
    d->has_accepted = link;
    if (link && d->serve)
        d->serve(d, link);
    link_close(link);
}

static void desk_open(struct desk *d)
{
    struct tcp_address address;
    tcp_address_parse(&address, "127.0.0.1", 0);
    d->listener = socket(AF_INET, SOCK_STREAM, 0);
    require(d->listener >= 0 && bind(d->listener, &address.any, address.size) == 0 &&
            listen(d->listener, 1) == 0 &&
            getsockname(d->listener, &address.any, &address.size) == 0);
    d->ticket = (struct ticket){{"127.0.0.1", ntohs(address.four.sin_port)},
                                "gang-1",
                                1,
                                link_key_derive(&site_key, "gang-1")};
    errands_init(&d->errands);
    require(errands_start(&d->errands, "desk", attend, d));
}

static void desk_close(struct desk *d)
{
    errands_fini(&d->errands);
    close(d->listener);
}

static char *new_pattern(void)
{
    char *bytes = NEW_ARRAY(char, LARGE_BYTES);
    for (size_t i = 0; i < LARGE_BYTES; i++)
        bytes[i] = (char)(i % 251);
    return bytes;
}

static void one_gangs_key_does_not_open_anothers_link(void **state)
{
    struct desk d = {0};
    desk_open(&d);
    struct err err;
    struct ticket other = d.ticket;
    snprintf(other.gang, sizeof other.gang, "gang-2");
    assert_fails(link_connect(&other, -1, &err), ERR_UNAVAILABLE, "handshake failed");
    desk_close(&d);
    require(!d.has_accepted);
}

static void refuse_opening(struct desk *d, struct link *link)
{
    struct err err;
    json_t *opening = link_receive_opening(link, &err);
    d->has_accepted = opening;
    json_decref(opening);
}

static void a_large_opening_is_not_read(void **state)
{
    struct desk d = {refuse_opening};
    desk_open(&d);
    struct err err;
    struct link *link = link_dial(
        &d.ticket, message_new("way", json_pack("{so}", "more", json_sprintf("%20000s", ""))), -1,
        &err);
    require(!link || !link_receive(link, NULL, &err)); /* until the desk hangs up */
    link_close(link);
    desk_close(&d);
    require(!d.has_accepted);
}

static void relay_at_desk(struct desk *d, struct link *link)
{
    link_relay(link, d->socket);
}

struct outpost_end {
    struct link *link;
    int socket;
};

static void relay_at_outpost(void *argument)
{
    struct outpost_end *end = argument;
    link_relay(end->link, end->socket);
}

/* Writes it all at one end and closes that direction, while the other end reads up to the close. */
static void pass_through(int from, int to, const char *bytes)
{
    size_t sent = 0, got = 0;
    for (bool has_ended = false; !has_ended;) {
        struct pollfd events[] = {{to, POLLIN}, {sent < LARGE_BYTES ? from : -1, POLLOUT}};
        require(poll(events, COUNT_OF(events), 60000) > 0);
        ssize_t size = events[1].revents ? write(from, bytes + sent, LARGE_BYTES - sent) : 0;
        if (size > 0 && (sent += (size_t)size) == LARGE_BYTES)
            shutdown(from, SHUT_WR);
        char piece[8 * KIB];
        size = read(to, piece, sizeof piece);
        has_ended = size == 0;
        require(size <= 0 || memcmp(piece, bytes + got, (size_t)size) == 0);
        got += (size_t)MAX(size, 0);
    }
    assert_int_equal(got, LARGE_BYTES);
}

static void a_relay_carries_an_answer_after_the_request_has_ended(void **state)
{
    int near[2], far[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, near) == 0 &&
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, far) == 0);
    struct desk d = {relay_at_desk, .socket = far[1]};
    desk_open(&d);
    struct err err;
    struct outpost_end end = {.socket = near[1]};
    assert_ok(end.link = link_connect(&d.ticket, d.errands.cancel_fd, &err));
    require(errands_start(&d.errands, "outpost", relay_at_outpost, &end));
    char *bytes = new_pattern();
    pass_through(near[0], far[0], bytes);
    pass_through(far[0], near[0], bytes);
    desk_close(&d);
    link_close(end.link);
    close(near[0]);
    close(far[0]);
    free(bytes);
}

static void ship(struct desk *d, struct link *link)
{
    shipment_send(link, scratch_path("model").text);
}

static bool fetch(struct err *err)
{
    struct desk d = {ship};
    struct path copy = scratch_path("copy");
    desk_open(&d);
    struct link *link = link_connect(&d.ticket, -1, err);
    bool ok = link && shipment_receive(link, copy.text, err);
    link_close(link);
    desk_close(&d);
    return ok;
}

static void a_folder_arrives_whole_or_with_the_reason(void **state)
{
    struct err err;
    assert_fails(fetch(&err), ERR_FAILED_PRECONDITION, "the server cannot read its folder");
    char *bytes = new_pattern();
    const struct slice weights = {bytes, LARGE_BYTES};
    assert_ok(folder_create(scratch_path("model/variables/empty").text, &err));
    scratch_file("model/variables/\xff weights", weights);
    scratch_file("model/nothing", SLICE(""));
    assert_ok(fetch(&err));
    struct buf copy = BUF_WITH_LIMIT(2 * LARGE_BYTES);
    assert_ok(file_read(scratch_path("copy/variables/\xff weights").text, &copy, &err));
    require(slice_equal(buf_slice(&copy), weights) &&
            file_exists(scratch_path("copy/nothing").text) &&
            file_is_folder(scratch_path("copy/variables/empty").text));
    buf_fini(&copy);
    free(bytes);
}

static void a_plan_is_made_true_of_its_node(void **state)
{
    const struct gang_ports late = {0, 2};
    json_t *args = json_pack("[sssss]", late_address(late, 1).text, late_host(late, 1).text,
                             late_port(late, 2).text, late_interface(late, 0).text,
                             "127.0.0.1:8470/v1 127.0.0.1:84700 /home/1-1/shared/token");
    json_t *orders =
        json_pack("{ss ss s[{ss ss si} {ss si}] s[{so}]}", "server", "127.0.0.1:8470", "shared",
                  "/home/1-1/shared", "slots", "host", "10.0.0.1", "interface", "ib0", "port",
                  12000, "host", "fd00::2", "port", 13000, "replicas", "args", args);
    localise_orders(orders, "/node/shared", "127.0.0.1:40000");
    static const char *const expected[] = {"[fd00::2]:13000", "fd00::2", "{{trainyard.port.2}}",
                                           "ib0",
                                           "127.0.0.1:40000/v1 127.0.0.1:84700 /node/shared/token"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_slice_is(json_slice(json_array_get(args, i)), expected[i]);
    json_decref(orders);
}

/* So many that chance alone would have some overlap. */
static void outposts_on_one_node_never_share_a_port(void **state)
{
    static struct port_hold holds[200];
    struct err err;
    for (size_t i = 0; i < COUNT_OF(holds); i++) {
        assert_ok(port_hold_take(&holds[i], 4, &err));
        for (size_t j = 0; j < i; j++)
            require(abs((int)holds[i].first - (int)holds[j].first) >= 4);
    }
    for (size_t i = 0; i < COUNT_OF(holds); i++)
        port_hold_release(&holds[i]);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_gangs_key_does_not_open_anothers_link),
        cmocka_unit_test(a_large_opening_is_not_read),
        cmocka_unit_test(a_relay_carries_an_answer_after_the_request_has_ended),
        cmocka_unit_test(a_folder_arrives_whole_or_with_the_reason),
        cmocka_unit_test(a_plan_is_made_true_of_its_node),
        cmocka_unit_test(outposts_on_one_node_never_share_a_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
