/* The gateway over HTTP/1.1: plain, in TLS and through CONNECT. Runs under ThreadSanitizer too. */
#include <inttypes.h>

#include "support/gateway_rig.h"
#include "support/test.h"

#define assert_has(text, words)                                                                    \
    (strstr(text, words) ? (void)0 : fail_with("no \"%s\" in: %s", words, text))

static struct answer post_chunked(struct client *c, const char *target, struct slice body)
{
    client_say(c, "POST %s HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n",
               target);
    for (size_t size = 1; body.size; size = size * 3 + 1) {
        struct slice chunk = {body.data, MIN(size, body.size)};
        client_say(c, "%zx\r\n", chunk.size);
        client_send(c, chunk);
        client_say(c, "\r\n");
        body = slice_from(body, chunk.size);
    }
    client_say(c, "0\r\n\r\n");
    return client_answer(c);
}

static void assert_sum(struct answer answer, struct slice body)
{
    char expected[64];
    snprintf(expected, sizeof expected, "%zu %" PRIu64, body.size, echo_sum(0, body));
    assert_slice_is(answer.body, expected);
}

static void the_head_is_as_it_was_sent(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct client c = client_open(rig, way, NULL);
        client_say(&c, "PUT /head?a=%%2F+b&c HTTP/1.1\r\nHost: Storage.GoogleAPIs.com:443\r\n"
                       "x-probe: one \r\nX-Probe: two\r\n\r\n");
        const char *head = client_answer(&c).body.data;
        assert_has(head, "\"method\":\"PUT\",\"path\":\"/head\",\"query\":\"a=%2F+b&c\"");
        assert_has(head, "\"host\":\"storage.googleapis.com\"");
        assert_has(head, way == WAY_PLAIN ? "\"url\":\"http://storage.googleapis.com:443\""
                                          : "\"url\":\"https://storage.googleapis.com\"");
        assert_has(head, "\"peer\":\"127.0.0.1\",\"length\":0,\"grpc\":false");
        assert_has(head, way == WAY_PLAIN ? "\"secure\":false" : "\"secure\":true");
        assert_has(head, "\"loopback\":true,\"probe\":\"one, two\"");
        assert_int_equal(client_get(&c, "/%68ead").status, 404);
        client_close(&c);
    }
    rig_stop(rig);
}

static void bodies_arrive_whole_on_one_connection(void **state)
{
    static const size_t sizes[] = {0, 1, 64 * KIB, 64 * KIB + 1, 512 * KIB, 3 * MIB + 7};
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct client c = client_open(rig, way, NULL);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            struct slice body = rig_bytes(sizes[i]);
            assert_true(slice_equal(client_post(&c, "/echo", body).body, body));
            assert_true(slice_equal(post_chunked(&c, "/echo", body).body, body));
            assert_sum(client_post(&c, "/sum", body), body);
            assert_sum(post_chunked(&c, "/sum", body), body);

            struct answer file = client_get(&c, path_format("/file?%zu", sizes[i]).text);
            assert_int_equal(file.status, 206);
            assert_true(slice_equal(file.body, slice_from(rig_bytes(sizes[i] + 1), 1)));
        }
        client_close(&c);
    }
    rig_stop(rig);
}

static void answers_keep_their_status_and_safe_headers(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct client c = client_open(rig, WAY_PLAIN, NULL);
    struct answer a = client_get(&c, "/status?308");
    assert_int_equal(a.status, 308);
    assert_has(a.head, "Range: bytes=0-9\r\n");
    assert_has(a.head, "Content-Length: 0\r\n");
    assert_null(strstr(a.head, "X-"));
    assert_null(strstr(client_get(&c, "/status?204").head, "Content-Length"));

    client_say(&c, "HEAD /file?5000000 HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert_has(client_answer_head(&c).head, "Content-Length: 5000000\r\n");
    assert_slice_is(client_get(&c, "/nowhere").body,
                    "{\"error\":{\"code\":404,\"message\":\"no caf\xc3\xa9 is 100% here\","
                    "\"status\":\"NOT_FOUND\"}}\n");
    client_close(&c);
    rig_stop(rig);
}

static void pipelined_and_half_closed_clients_are_answered(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct client c = client_open(rig, way, NULL);
        client_say(&c, "GET /pause?5 HTTP/1.1\r\nHost: a\r\n\r\n"
                       "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi");
        assert_slice_is(client_answer(&c).body, "awake");
        assert_slice_is(client_answer(&c).body, "hi");
        client_say(&c, "POST /echo HTTP/1.0\r\nContent-Length: 3\r\n\r\nbye");
        shutdown(c.fd, SHUT_WR);
        assert_slice_is(client_answer(&c).body, "bye");
        assert_int_equal(client_drain(&c), 0);
        client_close(&c);
    }
    rig_stop(rig);
}

static void continue_is_sent_only_if_the_body_is_wanted(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct client c = client_open(rig, way, NULL);
        client_start_post(&c, "/echo", 2, "Expect: 100-continue\r\n");
        assert_int_equal(client_answer_head(&c).status, 100);
        client_say(&c, "hi");
        assert_slice_is(client_answer(&c).body, "hi");
        client_start_post(&c, "/echo?1", 2, "Expect: 100-continue\r\n");
        assert_int_equal(client_answer(&c).status, 413);
        client_close(&c);
    }
    rig_stop(rig);
}

static void a_client_that_is_still_sending_hears_its_refusal(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct slice body = rig_bytes(RIG_FILE_BYTES);
    for (enum way way = WAY_PLAIN; way <= WAY_TLS; way++) {
        struct client c = client_open(rig, way, NULL);
        assert_int_equal(client_post(&c, "/nowhere", rig_bytes(1000)).status,
                         404); /* and stays open */
        struct answer a = client_post(&c, "/nowhere", body);
        assert_int_equal(a.status, 404);
        assert_has(a.head, "Connection: close");
        assert_int_equal(client_drain(&c), 0);
        client_close(&c);

        c = client_open(rig, way, NULL);
        assert_has(client_post(&c, "/sum?1000000", body).body.data, "the disk is full");
        client_close(&c);

        c = client_open(rig, way, NULL);
        assert_has(post_chunked(&c, "/echo?1000000", body).body.data, "limit is 1000000 bytes");
        client_close(&c);
    }
    struct client c = client_open(rig, WAY_PLAIN, NULL);
    client_start_post(&c, "/nowhere", 10, ""); /* and never sends it */
    assert_int_equal(client_answer(&c).status, 404);
    client_close(&c);
    rig_stop(rig);
}

static void a_short_file_cuts_the_connection(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct client c = client_open(rig, WAY_TLS, NULL);
    client_say(&c, "GET /file?%zu HTTP/1.1\r\nHost: a\r\n\r\n", RIG_FILE_BYTES);
    assert_int_equal(client_answer_head(&c).status, 206);
    assert_true(client_drain(&c) < RIG_FILE_BYTES);
    client_close(&c);
    rig_stop(rig);
}

static void bad_requests_never_reach_the_service(void **state)
{
    static const struct {
        const char *request;
        unsigned status;
        const char *words;
    } cases[] = {
        {"POST /echo HTTP/1.1\r\nContent-Length: 0\r\nContent-Length: 9", 400, "one whole number"},
        {"POST /echo HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked", 400, "chunked"},
        {"POST /echo HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: identity", 400, "chunked"},
        {"PUT /echo HTTP/1.1\r\nContent-Length: 0\r\nContent-Length: 9\r\nTransfer-Encoding: "
         "chunked",
         400, "one whole number"},
        {"PUT /echo HTTP/1.1\r\nContent-Length: 0\r\nTransfer-Encoding: "
         "identity\r\nTransfer-Encoding: chunked",
         400, "chunked"},
        {"POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip", 400, "must be chunked"},
        {"GET /head HTTP/1.1\r\nHost: a\r\nHost: b", 400, "Host header"},
        {"GET /head HTTP/1.1\r\nHost: a/b", 400, "Host header"},
        {"GET head HTTP/1.1", 400, "slash"},
        {"GET http://elsewhere.invalid/head HTTP/1.1", 403, "unset http_proxy"},
        {"CONNECT storage.googleapis.com HTTP/1.1", 400, "HOST:PORT"},
    };
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client c = client_open(rig, WAY_PLAIN, NULL);
        client_say(&c, "%s\r\n\r\n", cases[i].request);
        struct answer a = client_answer(&c);
        assert_int_equal(a.status, cases[i].status);
        assert_has(a.body.data, cases[i].words);
        if (strncmp(cases[i].request, "POST", 4) == 0) /* where its body ends is in doubt */
            assert_int_equal(client_drain(&c), 0);
        client_close(&c);
    }
    for (int size = 40000; size < 1000000; size *= 10) {
        struct client c = client_open(rig, WAY_PLAIN, NULL);
        client_say(&c, "GET /head HTTP/1.1\r\nX-Probe: %0*d\r\n\r\n", size, 0);
        assert_int_equal(client_answer(&c).status, 431);
        client_close(&c);
    }
    assert_int_equal(rig->echo.begun, 0);
    rig_stop(rig);
}

static void connect_is_answered_for_google_and_for_us(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct client c = client_open(rig, WAY_PLAIN, NULL);
    struct path request = path_format("CONNECT " RIG_NAME ":%u HTTP/1.1\r\n\r\n", rig->port);
    for (const char *byte = request.text; *byte; byte++)
        client_send(&c, (struct slice){byte, 1});
    assert_int_equal(client_answer_head(&c).status, 200);
    assert_true(client_shake_hands(&c, rig->trust, RIG_NAME, "\x02h2\x08http/1.1"));
    assert_int_equal(client_get(&c, "/head").status, 200);
    client_close(&c);

    c = client_open(rig, WAY_PLAIN, NULL); /* with the tunnel's first bytes in the same packet */
    client_say(&c, "CONNECT a.googleapis.com:80 HTTP/1.1\r\n\r\n"
                   "GET http://b.googleapis.com/head?x HTTP/1.1\r\nHost: c\r\n\r\n");
    assert_int_equal(client_answer_head(&c).status, 200);
    assert_has(client_answer(&c).body.data, "\"query\":\"x\",\"host\":\"b.googleapis.com\"");
    client_close(&c);

    c = client_open(rig, WAY_PLAIN, NULL);
    client_say(&c, "%s%s", request.text, request.text);
    assert_int_equal(client_answer_head(&c).status, 200);
    assert_int_equal(client_answer(&c).status, 400);
    client_close(&c);
    rig_stop(rig);
}

static void tensorflows_double_framing_is_answered_and_ends_the_connection(void **state)
{
    const char *requests[] = {
        "POST /sum HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n"
        "Transfer-Encoding: identity\r\n\r\n",
        "PUT /sum HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n"
        "Transfer-Encoding: chunked\r\n\r\n4\r\nsome\r\n0\r\n\r\n",
    };
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        for (size_t i = 0; i < COUNT_OF(requests); i++) {
            struct client c = client_open(rig, way, NULL);
            client_say(&c, "%sGET /head HTTP/1.1\r\nHost: localhost\r\n\r\n", requests[i]);
            assert_sum(client_answer(&c), slice_of(i ? "some" : ""));
            assert_int_equal(client_drain(&c), 0);
            client_close(&c);
        }
    }
    rig_stop(rig);
}

/* Whichever of the two lengths a proxy in front went by, what follows is never a request. */
static void nothing_is_served_after_a_request_that_is_framed_twice(void **state)
{
    const char *targets[] = {"/sum", "/head", "/absent", "/pause?5", "/status?204", "/file?200000"};
    const char *framings[] = {
        "Content-Length: 0\r\nTransfer-Encoding: Identity\r\nConnection: keep-alive\r\n\r\n",
        "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 44\r\n\r\n0\r\n\r\n",
        "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nsome\r\n0\r\n\r\n",
    };
    struct rig *rig = rig_start((struct gateway_settings){0});
    size_t sent = 0;
    for (enum way way = 0; way < WAYS; way++) {
        for (size_t i = 0; i < COUNT_OF(targets) * COUNT_OF(framings); i++) {
            struct client c = client_open(rig, way, NULL);
            client_say(&c,
                       "PUT %s HTTP/1.1\r\nHost: localhost\r\n%sGET /head HTTP/1.1\r\nHost: "
                       "localhost\r\n\r\n",
                       targets[i / COUNT_OF(framings)], framings[i % COUNT_OF(framings)]);
            client_drain(&c);
            client_close(&c);
            assert_int_equal(rig->echo.begun, ++sent);
        }
    }
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_head_is_as_it_was_sent),
        cmocka_unit_test(bodies_arrive_whole_on_one_connection),
        cmocka_unit_test(answers_keep_their_status_and_safe_headers),
        cmocka_unit_test(pipelined_and_half_closed_clients_are_answered),
        cmocka_unit_test(continue_is_sent_only_if_the_body_is_wanted),
        cmocka_unit_test(a_client_that_is_still_sending_hears_its_refusal),
        cmocka_unit_test(a_short_file_cuts_the_connection),
        cmocka_unit_test(bad_requests_never_reach_the_service),
        cmocka_unit_test(connect_is_answered_for_google_and_for_us),
        cmocka_unit_test(tensorflows_double_framing_is_answered_and_ends_the_connection),
        cmocka_unit_test(nothing_is_served_after_a_request_that_is_framed_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
