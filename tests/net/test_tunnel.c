/* Tunnels, to a mock on loopback that proxy.allow lists. The guard is tested in test_proxy.c,
 * without dialling. Runs under ThreadSanitizer too. */
#include <poll.h>

#include "base/mem.h"
#include "base/thread.h"
#include "support/gateway_rig.h"
#include "support/test.h"

#define GOOD "Proxy-Authorization: Basic eDpzZXNhbWU=\r\n" /* x:sesame */
#define BAD "Proxy-Authorization: Basic c2VzYW1lOng=\r\n"  /* sesame:x */

struct scene {
    struct listener host, upstream;
    unsigned host_port;
    json_t *proxy;
    struct rig *rig;
};

static struct scene set_scene(bool has_upstream, struct gateway_limits limits)
{
    struct scene s = {0};
    s.host_port = open_loopback(&s.host);
    struct path upstream =
        path_format("http://me:p%%40ss@127.0.0.1:%u/", open_loopback(&s.upstream));
    s.proxy = json_pack("{s[s] ss}", "allow", path_format("127.0.0.1:%u", s.host_port).text,
                        "upstream", has_upstream ? upstream.text : "none");
    s.rig = rig_start((struct gateway_settings){.proxy = s.proxy, .limits = limits});
    return s;
}

static void end_scene(struct scene *s)
{
    rig_stop(s->rig);
    json_decref(s->proxy);
    listener_close(&s->host);
    listener_close(&s->upstream);
}

static struct client ask(const struct scene *s, const char *credential, const char *first_bytes)
{
    struct client c = client_open(s->rig, WAY_PLAIN, NULL);
    client_say(&c, "CONNECT 127.0.0.1:%u HTTP/1.1\r\n%s\r\n%s", s->host_port, credential,
               first_bytes);
    return c;
}

static bool has_caller(const struct listener *mock, int patience_ms)
{
    return poll(&(struct pollfd){mock->fd, POLLIN}, 1, patience_ms) > 0;
}

static struct client take_caller(const struct listener *mock)
{
    require(has_caller(mock, 60000));
    return (struct client){accept4(mock->fd, NULL, NULL, SOCK_CLOEXEC)};
}

static void expect(struct client *c, const char *text)
{
    char got[64] = "";
    client_read(c, got, strlen(text));
    assert_string_equal(got, text);
}

static void *send_and_close(void *client)
{
    client_send(client, rig_bytes(RIG_FILE_BYTES));
    client_close(client);
    return NULL;
}

static void bytes_pass_both_ways_until_both_ends_close(void **state)
{
    struct scene s = set_scene(false, (struct gateway_limits){0});
    struct client c = ask(&s, GOOD, "early"), host = take_caller(&s.host);
    assert_int_equal(client_answer_head(&c).status, 200);
    expect(&host, "early");
    shutdown(c.fd, SHUT_WR);
    assert_int_equal(client_drain(&host), 0);

    struct err err;
    pthread_t sender;
    char *received = mem_new(RIG_FILE_BYTES + 1, 1);
    assert_ok(thread_start(&sender, "sender", send_and_close, &host, &err));
    size_t size = client_read(&c, received, RIG_FILE_BYTES + 1);
    assert_true(slice_equal((struct slice){received, size}, rig_bytes(RIG_FILE_BYTES)));
    pthread_join(sender, NULL);
    free(received);
    client_close(&c);
    end_scene(&s);
}

static void a_tunnel_needs_a_credential(void **state)
{
    static const char *const credentials[] = {"", BAD, "Proxy-Authorization: Bearer sesame\r\n",
                                              "Proxy-Authorization: Basic !\r\n"};
    struct scene s = set_scene(false, (struct gateway_limits){0});
    for (size_t i = 0; i < COUNT_OF(credentials); i++) {
        struct client c = ask(&s, credentials[i], "early");
        struct answer a = client_answer(&c);
        assert_int_equal(a.status, 407);
        require(strstr(a.head, "Proxy-Authenticate: Basic") && strstr(a.head, "trainyard env"));
        client_close(&c);
    }
    assert_false(has_caller(&s.host, 0));
    end_scene(&s);
}

static void the_end_of_one_side_reaches_the_other(void **state)
{
    struct scene s = set_scene(false, (struct gateway_limits){.stop_ms = 600000});
    for (size_t leaver = 0; leaver < 3; leaver++) {
        struct client sides[2] = {ask(&s, GOOD, "")};
        sides[1] = take_caller(&s.host);
        assert_int_equal(client_answer_head(&sides[0]).status, 200);
        if (leaver < 2)
            client_reset(&sides[leaver]);
        else
            rig_stop_gateway(s.rig);
        for (size_t i = 0; i < 2; i++) {
            if (i != leaver) {
                assert_int_equal(client_drain(&sides[i]), 0);
                client_close(&sides[i]);
            }
        }
    }
    end_scene(&s);
}

static void a_host_that_refuses_is_named(void **state)
{
    struct scene s = set_scene(false, (struct gateway_limits){0});
    shutdown(s.host.fd, SHUT_RD); /* it stops listening, and keeps the socket */
    struct client c = ask(&s, GOOD, "");
    struct answer a = client_answer(&c);
    assert_int_equal(a.status, 502);
    require(strstr(a.body.data, "cannot reach 127.0.0.1:") && strstr(a.body.data, "refused"));
    client_close(&c);
    end_scene(&s);
}

static void tunnels_go_through_the_sites_proxy(void **state)
{
    static const struct {
        const char *says;
        unsigned status;
        const char *words;
    } cases[] = {
        {"HTTP/1.0 200 OK\r\nVia: mock\r\n\r\nhello", 200},
        {"HTTP/1.1 407 No\r\n\r\n", 502, "it answered 407"},
        {"SSH-2.0\r\n\r\n", 502, "gave no tunnel"},
        {"", 504, "cannot reach the site's proxy"},
    };
    struct scene s = set_scene(true, (struct gateway_limits){.opening_ms = 1500});
    struct path expected = path_format("CONNECT 127.0.0.1:%u HTTP/1.1\r\nHost: 127.0.0.1:%u\r\n"
                                       "Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n",
                                       s.host_port, s.host_port);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client c = ask(&s, GOOD, "early"), upstream = take_caller(&s.upstream);
        struct answer request = client_answer_head(&upstream);
        assert_string_equal(request.head, expected.text);
        client_say(&upstream, "%s", cases[i].says);
        struct answer a = client_answer(&c);
        assert_int_equal(a.status, cases[i].status);
        if (cases[i].words) {
            require(strstr(a.body.data, cases[i].words));
        } else {
            expect(&c, "hello");
            expect(&upstream, "early");
        }
        client_close(&c);
        client_close(&upstream);
    }
    assert_false(has_caller(&s.host, 0));
    end_scene(&s);
}

static void a_stop_ends_tunnels_that_are_being_opened(void **state)
{
    struct scene s = set_scene(true, (struct gateway_limits){.stop_ms = 600000});
    struct client clients[16];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = ask(&s, GOOD, "");
    require(has_caller(&s.upstream, 60000));
    rig_stop_gateway(s.rig);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        client_close(&clients[i]);
    end_scene(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_pass_both_ways_until_both_ends_close),
        cmocka_unit_test(a_tunnel_needs_a_credential),
        cmocka_unit_test(the_end_of_one_side_reaches_the_other),
        cmocka_unit_test(a_host_that_refuses_is_named),
        cmocka_unit_test(tunnels_go_through_the_sites_proxy),
        cmocka_unit_test(a_stop_ends_tunnels_that_are_being_opened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
