/* The gateway with clients that vanish, stall or crowd in, and at a stop. Runs under
 * ThreadSanitizer too. */
#include <fcntl.h>
#include <poll.h>

#include "support/gateway_rig.h"
#include "support/test.h"

#define SHORT_MS 150

static void an_exchange_may_be_given_up_later(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (int leaves = 0; leaves < 2; leaves++) {
        struct client c = client_open(rig, WAY_TLS, NULL);
        client_say(&c, "GET /keep HTTP/1.1\r\nHost: a\r\n\r\n");
        wait_until(rig->echo.kept);
        if (leaves)
            client_reset(&c);
        exchange_respond(atomic_exchange(&rig->echo.kept, NULL), 200, "text/plain", SLICE("late"));
        if (!leaves) {
            assert_slice_is(client_answer(&c).body, "late");
            client_close(&c);
        }
        wait_until(rig->echo.cleaned_up == rig->echo.begun);
    }
    rig_stop(rig);
}

/* Requests that are under way, and can go no further without their client. */
static const char *const unfinished[] = {
    "POST /echo HTTP/1.1\r\nContent-Length: 100\r\n\r\nsome",
    "POST /sum HTTP/1.1\r\nContent-Length: 100\r\n\r\nsome",
    "POST /sum HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nsome\r\n",
    "GET /file?25000000 HTTP/1.1\r\n\r\n",
    "GET /pause?600000 HTTP/1.1\r\n\r\n",
};

/* First bytes that are no request yet. */
static const char *const unbegun[] = {
    "",
    "CONN",
    "CONNECT a.googleapis.com:443 HTTP/1.1\r\nA: b",
    "\x16\x03\x01",
    "PRI * HT",
    "CONNECT a.googleapis.com:443 HTTP/1.1\r\n\r\n",
    "GET /he",
    "GET /head HTTP/1.1\r\nA: b",
};

static void clients_may_vanish_at_any_stage(void **state)
{
    struct gateway_limits patient = {.opening_ms = 600000, .stall_ms = 600000};
    struct rig *rig = rig_start((struct gateway_settings){.limits = patient});
    size_t descriptors = count_descriptors(), begun = 0;
    for (enum way way = WAY_PLAIN; way <= WAY_TLS; way++) {
        for (size_t i = 0; i < 2 * COUNT_OF(unfinished); i++) {
            struct client c = client_open(rig, way, NULL);
            client_say(&c, "%s", unfinished[i / 2]);
            begun++;
            wait_until(rig->echo.begun == begun);
            (i % 2 ? client_reset : client_close)(&c);
            wait_until(rig->echo.cleaned_up == begun);
        }
        for (size_t i = 0; i < 2 * COUNT_OF(unbegun); i++) {
            struct client c = client_open(rig, way, NULL);
            client_say(&c, "%s", unbegun[i / 2]);
            (i % 2 ? client_reset : client_close)(&c);
        }
    }
    struct client last = client_open(rig, WAY_PLAIN, NULL); /* so that all have been accepted */
    assert_int_equal(client_get(&last, "/head").status, 200);
    client_close(&last);
    wait_until(count_descriptors() == descriptors);
    assert_int_equal(rig->echo.resumed, 0);
    rig_stop(rig);
}

static void the_sink_gets_all_that_came_before_the_client_left(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct client c = client_open(rig, way, NULL);
        client_start_post(&c, "/sum", 4 * MIB, "");
        client_send(&c, rig_bytes(3 * MIB));
        client_close(&c);
        wait_until(rig->echo.cleaned_up == way + 1);
        assert_int_equal(atomic_exchange(&rig->echo.streamed_bytes, 0), 3 * MIB);
    }
    assert_int_equal(rig->echo.resumed, 0);
    rig_stop(rig);
}

static void clients_that_send_no_request_are_dropped(void **state)
{
    struct client clients[COUNT_OF(unbegun)];
    struct rig *rig = rig_start((struct gateway_settings){.limits.opening_ms = SHORT_MS});
    for (size_t i = 0; i < COUNT_OF(unbegun); i++) {
        clients[i] = client_open(rig, WAY_PLAIN, NULL);
        client_say(&clients[i], "%s", unbegun[i]);
    }
    for (size_t i = 0; i < COUNT_OF(unbegun); i++) {
        client_drain(&clients[i]);
        client_close(&clients[i]);
    }
    struct client c = client_open(rig, WAY_PLAIN, NULL); /* trickling buys no time */
    client_say(&c, "GET /head HTTP/1.1\r\nA: ");
    wait_until(write(c.fd, "b", 1) < 0 || poll(&(struct pollfd){c.fd, POLLIN}, 1, 20) > 0);
    client_close(&c);
    rig_stop(rig);
}

static void stalled_bodies_and_idle_connections_are_dropped(void **state)
{
    struct gateway_limits limits = {.stall_ms = 1000, .idle_ms = SHORT_MS};
    struct rig *rig = rig_start((struct gateway_settings){.limits = limits});
    struct client stalled[2][4];
    for (enum way way = WAY_PLAIN; way <= WAY_TLS; way++) {
        for (size_t i = 0; i < COUNT_OF(stalled[way]); i++) {
            stalled[way][i] = client_open(rig, way, NULL);
            client_say(&stalled[way][i], "%s", unfinished[i]);
        }
        struct client c = client_open(rig, way, NULL);
        assert_int_equal(client_get(&c, "/head").status, 200);
        assert_int_equal(client_drain(&c), 0);
        client_close(&c);
    }
    wait_until(rig->echo.cleaned_up == 10);
    for (enum way way = WAY_PLAIN; way <= WAY_TLS; way++) {
        for (size_t i = 0; i < COUNT_OF(stalled[way]); i++) {
            bool is_upload = unfinished[i][0] == 'P';
            assert_int_equal(client_answer_head(&stalled[way][i]).status, is_upload ? 408 : 206);
            assert_true(client_drain(&stalled[way][i]) < RIG_FILE_BYTES - MIB);
            client_close(&stalled[way][i]);
        }
    }
    rig_stop(rig);
}

static size_t count_inheritable(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

static void waiting_clients_keep_no_worker(void **state)
{
    size_t inherited = count_inheritable();
    struct rig *rig = rig_start((struct gateway_settings){.limits = {.workers = 1, .stop_ms = 1}});
    struct client clients[COUNT_OF(unfinished)];
    for (size_t i = 0; i < COUNT_OF(unfinished); i++) {
        clients[i] = client_open(rig, WAY_TLS, NULL);
        client_say(&clients[i], "%s", unfinished[i]);
    }
    wait_until(rig->echo.begun == COUNT_OF(unfinished));
    struct client c = client_open(rig, WAY_TLS, NULL);
    assert_slice_is(client_post(&c, "/echo", SLICE("hi")).body, "hi");
    client_close(&c);

    assert_int_equal(count_inheritable(), inherited);
    rig_stop_gateway(rig); /* while they all still wait */
    for (size_t i = 0; i < COUNT_OF(unfinished); i++) {
        client_drain(&clients[i]);
        client_close(&clients[i]);
    }
    rig_stop(rig);
}

static void workers_are_added_when_all_are_busy(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct client clients[20];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = client_open(rig, WAY_PLAIN, NULL);
        client_say(&clients[i], "GET /gate HTTP/1.1\r\n\r\n");
    }
    wait_until(rig->echo.begun == COUNT_OF(clients));
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        sem_post(&rig->echo.gate);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        assert_int_equal(client_answer(&clients[i]).status, 200);
        client_close(&clients[i]);
    }
    rig_stop(rig);
}

static void collected_bodies_share_a_cap(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){.limits.collected_bytes = MIB});
    struct client holder = client_open(rig, WAY_PLAIN, NULL), c = client_open(rig, WAY_PLAIN, NULL);
    client_start_post(&holder, "/echo?99999999", RIG_FILE_BYTES - 1,
                      ""); /* alone, it may pass the cap */
    client_send(&holder, rig_bytes(RIG_FILE_BYTES - 1));
    assert_int_equal(client_answer_head(&holder).status, 200); /* and holds on by not reading */

    assert_int_equal(client_post(&c, "/echo", rig_bytes(64 * KIB)).status, 200);
    struct answer refusal = client_post(&c, "/echo", rig_bytes(512 * KIB));
    assert_int_equal(refusal.status, 503);
    require(strstr(refusal.head, "Retry-After: 1"));
    client_close(&c);

    client_close(&holder);
    wait_until(rig->echo.cleaned_up == 3);
    c = client_open(rig, WAY_PLAIN, NULL);
    assert_int_equal(client_get(&c, "/head").status, 200);
    assert_int_equal(client_post(&c, "/echo", rig_bytes(512 * KIB)).status, 200);
    client_close(&c);
    rig_stop(rig);
}

static void a_stop_lets_exchanges_finish(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){.limits.stop_ms = 600000});
    struct client idle = client_open(rig, WAY_TLS, NULL), paused = client_open(rig, WAY_TLS, NULL),
                  sending = client_open(rig, WAY_PLAIN, NULL),
                  reading = client_open(rig, WAY_TLS, NULL);
    assert_int_equal(client_get(&idle, "/head").status, 200);
    client_say(&paused, "GET /pause?600000 HTTP/1.1\r\n\r\n");
    client_start_post(&sending, "/echo", 2, "");
    client_say(&reading, "GET /file?%zu HTTP/1.1\r\n\r\n", RIG_FILE_BYTES - 1);
    wait_until(rig->echo.begun == 4);

    pthread_t stopper = rig_begin_to_stop(rig);
    assert_int_equal(client_drain(&idle), 0);
    assert_slice_is(client_answer(&paused).body, "awake");
    client_say(&sending, "hi");
    require(strstr(client_answer(&sending).head, "Connection: close"));
    assert_int_equal(client_answer(&reading).body.size, RIG_FILE_BYTES - 1);
    pthread_join(stopper, NULL); /* though no client has closed */

    client_close(&idle);
    client_close(&paused);
    client_close(&sending);
    client_close(&reading);
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_exchange_may_be_given_up_later),
        cmocka_unit_test(clients_may_vanish_at_any_stage),
        cmocka_unit_test(the_sink_gets_all_that_came_before_the_client_left),
        cmocka_unit_test(clients_that_send_no_request_are_dropped),
        cmocka_unit_test(stalled_bodies_and_idle_connections_are_dropped),
        cmocka_unit_test(waiting_clients_keep_no_worker),
        cmocka_unit_test(workers_are_added_when_all_are_busy),
        cmocka_unit_test(collected_bodies_share_a_cap),
        cmocka_unit_test(a_stop_lets_exchanges_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
