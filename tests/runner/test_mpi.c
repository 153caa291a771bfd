/* The list of MPI's hosts, and the channel between them. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "runner/mpi/channel.h"
#include "support/test.h"

static void the_subnet_is_the_smallest_that_holds_all(void **state)
{
    static const char *const cases[][2] = {
        {"a 127.0.0.1 1 1,b 127.0.0.1 2 1", "127.0.0.0/30"},
        {"a 10.1.0.9 1 1,b 10.1.3.200 1 8,c 10.1.0.1 1 1", "10.1.0.0/22"},
        {"a 10.0.0.1 1 1,b 192.168.0.1 1 1", ""},
        {"a fd00::1 1 1,b fd00::2 1 1", ""},
    };
    struct arena arena = {0};
    struct mpi_gang gang;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(mpi_gang_parse_hosts(&arena, slice_of(cases[i][0]), &gang, &err));
        assert_string_equal(mpi_gang_subnet(&gang).text, cases[i][1]);
    }
    static const char *const bad[] = {"", "b host 1 1", "b ::1 0 1", "b ::1 1 1.5", "b ::1 1 1 1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(mpi_gang_parse_hosts(&arena, slice_of(bad[i]), &gang, &err),
                     ERR_INVALID_ARGUMENT, "entry 1");
    arena_fini(&arena);
}

static void only_a_replica_that_shares_a_host_gets_another_name(void **state)
{
    const char *hosts = "a 10.0.0.1 1 1,b 10.0.0.2 2 1,c 10.0.0.1 3 1";
    struct arena arena = {0};
    assert_null(mpi_gang_hostname(&arena, hosts, "0"));
    assert_null(mpi_gang_hostname(&arena, hosts, "1"));
    assert_string_equal(mpi_gang_hostname(&arena, hosts, "2"), "127.1.0.2");
    assert_null(mpi_gang_hostname(&arena, hosts, "3"));
    assert_null(mpi_gang_hostname(&arena, NULL, NULL));
    arena_fini(&arena);
}

/* Two ends that have greeted each other, with the test as the wire between them. */
struct wire {
    struct channel dialler, answerer;
    int from, to;
    char frame[64];
    size_t size;
};

static struct wire wire_with_frame(void)
{
    int left[2], right[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, left) == 0);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, right) == 0);
    struct wire w = {{left[0], true, {1, 2}}, {right[0], false, {1, 2}}, left[1], right[1]};
    struct err err;
    assert_ok(channel_send(&w.dialler, MESSAGE_RUN, SLICE("echo"), &err));
    w.size = (size_t)read(w.from, w.frame, sizeof w.frame);
    return w;
}

static bool delivers(struct wire *w)
{
    struct arena arena = {0};
    struct err err;
    enum message_kind kind;
    struct slice body;
    require(write(w->to, w->frame, w->size) == (ssize_t)w->size);
    bool ok = channel_receive(&w->answerer, &arena, clock_seconds(), &kind, &body, &err);
    if (ok && (kind != MESSAGE_RUN || strcmp(body.data, "echo") != 0))
        fail_with("a changed message was taken");
    arena_fini(&arena);
    return ok;
}

static void wire_close(struct wire *w)
{
    channel_close(&w->dialler);
    channel_close(&w->answerer);
    close(w->from);
    close(w->to);
}

static void a_message_is_taken_once_and_only_as_it_was_sent(void **state)
{
    struct wire w = wire_with_frame();
    assert_true(delivers(&w));
    assert_false(delivers(&w));
    wire_close(&w);
    for (size_t bit = 0, bits = w.size * 8; bit < bits; bit++) {
        w = wire_with_frame();
        w.frame[bit / 8] = (char)(w.frame[bit / 8] ^ 1 << bit % 8);
        assert_false(delivers(&w));
        wire_close(&w);
    }
}

static void a_message_is_for_one_key_and_one_direction(void **state)
{
    struct wire w = wire_with_frame();
    w.answerer.key.high++;
    assert_false(delivers(&w));
    wire_close(&w);
    w = wire_with_frame();
    w.answerer.has_dialled = true;
    assert_false(delivers(&w));
    wire_close(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_subnet_is_the_smallest_that_holds_all),
        cmocka_unit_test(only_a_replica_that_shares_a_host_gets_another_name),
        cmocka_unit_test(a_message_is_taken_once_and_only_as_it_was_sent),
        cmocka_unit_test(a_message_is_for_one_key_and_one_direction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
