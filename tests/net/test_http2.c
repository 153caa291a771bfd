/* The gateway over HTTP/2, frame by frame, so that a client can misbehave. Real gRPC clients are in
 * tests/e2e. Runs under ThreadSanitizer too. */
#include <nghttp2/nghttp2.h>

#include "net/grpc.h"
#include "support/gateway_rig.h"
#include "support/test.h"

#define GRPC "application/grpc"
#define FRAME_BYTES (16 * KIB)
#define FIRST_WINDOW_BYTES 65535U

struct peer {
    struct client client;
    nghttp2_hd_inflater *inflater;
};

struct frame {
    uint8_t type, flags;
    uint32_t stream;
    size_t size;
    uint8_t payload[FRAME_BYTES];
};

struct outcome {
    char fields[1024]; /* headers and trailers, as "name=value;" */
    char data[FIRST_WINDOW_BYTES];
    size_t size;
    bool was_reset;
};

static uint32_t number_at(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static void send_frame(struct peer *p, uint8_t type, uint8_t flags, uint32_t stream,
                       struct slice payload)
{
    uint8_t header[9] = {0,     (uint8_t)(payload.size >> 8), (uint8_t)payload.size, type,
                         flags, [7] = (uint8_t)(stream >> 8), (uint8_t)stream};
    client_send(&p->client, (struct slice){(const char *)header, sizeof header});
    client_send(&p->client, payload);
}

static void read_frame(struct peer *p, struct frame *f)
{
    uint8_t header[9];
    require(client_read(&p->client, header, sizeof header) == sizeof header);
    *f = (struct frame){header[3], header[4], number_at(header + 5, 4), number_at(header, 3)};
    require(f->size <= FRAME_BYTES && client_read(&p->client, f->payload, f->size) == f->size);
}

static uint32_t await_frame(struct peer *p, uint8_t type, uint32_t stream)
{
    struct frame f;
    do
        read_frame(p, &f);
    while (f.type != type || f.stream != stream);
    return f.size >= 4 ? number_at(f.payload + f.size - 4, 4) : 0; /* its code or increment */
}

static struct peer peer_open(const struct rig *rig, enum way way)
{
    struct peer p = {client_open(rig, way, "\x08grpc-exp\x02h2")};
    require(nghttp2_hd_inflate_new(&p.inflater) == 0);
    client_send(&p.client, SLICE(NGHTTP2_CLIENT_MAGIC));
    send_frame(&p, NGHTTP2_SETTINGS, 0, 0, SLICE(""));
    return p;
}

static void peer_close(struct peer *p)
{
    nghttp2_hd_inflate_del(p->inflater);
    client_close(&p->client);
}

/* Each field goes as a literal that is never indexed (RFC 7541, section 6.2.2). */
static void begin(struct peer *p, uint32_t stream, const char *path, const char *type)
{
    const char *const texts[] = {":method", "POST",       ":scheme",   "https",        ":path",
                                 path,      ":authority", "localhost", "content-type", type};
    struct buf block = BUF_WITH_LIMIT(KIB);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (i % 2 == 0)
            buf_add_char(&block, 0);
        buf_printf(&block, "%c%s", (char)strlen(texts[i]), texts[i]);
    }
    send_frame(p, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, stream, buf_slice(&block));
    buf_fini(&block);
}

static void send_data(struct peer *p, uint32_t stream, struct slice data, bool is_last)
{
    for (; data.size > FRAME_BYTES; data = slice_from(data, FRAME_BYTES))
        send_frame(p, NGHTTP2_DATA, 0, stream, (struct slice){data.data, FRAME_BYTES});
    send_frame(p, NGHTTP2_DATA, is_last ? NGHTTP2_FLAG_END_STREAM : 0, stream, data);
}

static void add_fields(struct peer *p, const struct frame *f, struct outcome *out)
{
    int flags = 0;
    for (size_t at = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t used =
            nghttp2_hd_inflate_hd2(p->inflater, &field, &flags, f->payload + at, f->size - at, 1);
        require(used >= 0);
        at += (size_t)used;
        size_t size = strlen(out->fields);
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            snprintf(out->fields + size, sizeof out->fields - size, "%s=%s;", field.name,
                     field.value);
    }
    nghttp2_hd_inflate_end_headers(p->inflater);
}

/* No other stream may be answered meanwhile. */
static struct outcome await_outcome(struct peer *p, uint32_t stream)
{
    struct outcome out = {0};
    struct frame f;
    do {
        read_frame(p, &f);
        if (f.type == NGHTTP2_HEADERS)
            add_fields(p, &f, &out);
        if (f.type == NGHTTP2_DATA) {
            require(out.size + f.size <= sizeof out.data);
            memcpy(out.data + out.size, f.payload, f.size);
            out.size += f.size;
        }
        out.was_reset = f.type == NGHTTP2_RST_STREAM;
    } while (f.stream != stream || !(out.was_reset || f.flags & NGHTTP2_FLAG_END_STREAM));
    return out;
}

static struct outcome call(struct peer *p, uint32_t stream, const char *path, struct slice framed)
{
    begin(p, stream, path, GRPC);
    send_data(p, stream, framed, true);
    return await_outcome(p, stream);
}

static void assert_fields(const struct outcome *outcome, const char *words)
{
    if (!strstr(outcome->fields, words))
        fail_with("no \"%s\" in: %s", words, outcome->fields);
}

static void a_call_ends_in_trailers(void **state)
{
    struct slice framed = SLICE("\0\0\0\0\2hi");
    struct rig *rig = rig_start((struct gateway_settings){0});
    for (enum way way = 0; way < WAYS; way++) {
        struct peer p = peer_open(rig, way);
        begin(&p, 1, "/echo", GRPC "+proto");
        for (size_t i = 0; i < framed.size; i++)
            send_data(&p, 1, (struct slice){framed.data + i, 1}, i + 1 == framed.size);
        struct outcome o = await_outcome(&p, 1);
        assert_true(slice_equal((struct slice){o.data, o.size}, framed));
        assert_string_equal(o.fields, ":status=200;content-type=application/grpc;"
                                      "grpc-accept-encoding=identity;grpc-status=0;");

        o = call(&p, 3, "/status?308", framed);
        assert_int_equal(o.size, GRPC_PREFIX_BYTES);
        assert_fields(&o, ":status=200;");
        assert_fields(&o, ";range=bytes=0-9;grpc-status=0;");

        o = call(&p, 5, "/nowhere", framed);
        assert_int_equal(o.size, 0);
        assert_fields(&o, "grpc-status=5;grpc-message=no caf%C3%A9 is 100%25 here;");
        peer_close(&p);
    }
    rig_stop(rig);
}

static void bad_framing_fails_that_call_alone(void **state)
{
    const struct {
        struct slice framed;
        const char *fields;
    } cases[] = {
        {SLICE("\1\0\0\0\2hi"), "grpc-status=12;grpc-message=compressed"},
        {SLICE("\0\0\0\0\1a\0\0\0\0\1b"), "grpc-status=12;grpc-message=the call has more than"},
        {SLICE("{\"a\":1}"), "grpc-status=3;grpc-message=the request is not"},
        {SLICE("\0\0\0\0\3hi"), "grpc-status=3;grpc-message=the call ended"},
        {SLICE(""), "grpc-status=3;"},
        {SLICE("\0\0\0\0\0"), "grpc-status=0;"},
    };
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct peer p = peer_open(rig, WAY_PLAIN);
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome o = call(&p, 2 * i + 1, "/echo", cases[i].framed);
        assert_fields(&o, cases[i].fields);
    }
    assert_int_equal(rig->echo.resumed, 1);

    begin(&p, 99, "/echo", GRPC); /* refused for its size alone, and told to stop sending */
    send_data(&p, 99, SLICE("\0\xff\xff\xff\xff"), false);
    struct outcome o = await_outcome(&p, 99);
    assert_fields(&o, "grpc-status=8;grpc-message=the request is too large");
    assert_int_equal(await_frame(&p, NGHTTP2_RST_STREAM, 99), NGHTTP2_NO_ERROR);

    send_frame(&p, NGHTTP2_DATA, 0, 0, SLICE("a fault of the connection's"));
    await_frame(&p, NGHTTP2_GOAWAY, 0);
    assert_int_equal(client_drain(&p.client), 0);
    peer_close(&p);
    rig_stop(rig);
}

static void the_window_opens_when_the_body_is_wanted(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct peer p = peer_open(rig, WAY_TLS);
    struct slice body = rig_bytes(FIRST_WINDOW_BYTES);
    begin(&p, 1, "/gate", "text/plain");
    send_data(&p, 1, body, false);
    send_frame(&p, NGHTTP2_PING, 0, 0, SLICE("12345678"));
    struct frame f;
    do {
        read_frame(&p, &f);
        assert_int_equal(f.stream, 0);
    } while (f.type != NGHTTP2_PING);

    sem_post(&rig->echo.gate);
    assert_true(await_frame(&p, NGHTTP2_WINDOW_UPDATE, 1) > 0);
    send_data(&p, 1, SLICE(""), true);
    struct outcome o = await_outcome(&p, 1);
    assert_true(slice_equal((struct slice){o.data, o.size}, body));
    assert_fields(&o, ":status=200;content-length=65535;content-type=application/octet-stream;");
    peer_close(&p);
    rig_stop(rig);
}

static void streams_are_limited_and_may_be_dropped(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){0});
    struct peer p = peer_open(rig, WAY_TLS);
    static const char *const paths[] = {"/pause?600000", "/echo"};
    for (uint32_t i = 0; i <= 128; i++)
        begin(&p, 2 * i + 1, paths[i % 2], GRPC);
    assert_int_equal(await_frame(&p, NGHTTP2_RST_STREAM, 257), NGHTTP2_REFUSED_STREAM);
    for (uint32_t i = 0; i < 64; i++)
        send_frame(&p, NGHTTP2_RST_STREAM, 0, 2 * i + 1, SLICE("\0\0\0\x08"));
    wait_until(rig->echo.cleaned_up == 64);
    struct outcome o = call(&p, 259, "/echo", SLICE("\0\0\0\0\0"));
    assert_fields(&o, "grpc-status=0;");
    peer_close(&p);
    wait_until(rig->echo.cleaned_up == 129);
    assert_int_equal(rig->echo.resumed, 1);
    rig_stop(rig);
}

static void a_full_server_gives_a_connection_one_stream(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){.limits.members = 1});
    struct peer p = peer_open(rig, WAY_TLS);
    begin(&p, 1, "/pause?600000", GRPC);
    begin(&p, 3, "/echo", GRPC);
    assert_int_equal(await_frame(&p, NGHTTP2_RST_STREAM, 3), NGHTTP2_REFUSED_STREAM);
    wait_until(rig->echo.begun == 1);
    peer_close(&p);
    rig_stop(rig);
}

static void silent_streams_and_connections_are_dropped(void **state)
{
    struct rig *rig =
        rig_start((struct gateway_settings){.limits = {.stall_ms = 300, .idle_ms = 1}});
    struct peer p = peer_open(rig, WAY_TLS);
    begin(&p, 1, "/echo", GRPC);
    struct outcome o = await_outcome(&p, 1);
    assert_fields(&o, "grpc-status=4;");
    await_frame(&p, NGHTTP2_GOAWAY, 0);
    assert_int_equal(client_drain(&p.client), 0);
    peer_close(&p);

    p = peer_open(rig, WAY_TLS); /* one that never opens its window */
    begin(&p, 1, "/file?1000000", "text/plain");
    send_data(&p, 1, SLICE(""), true);
    o = await_outcome(&p, 1);
    assert_true(o.was_reset && o.size == FIRST_WINDOW_BYTES);
    peer_close(&p);
    rig_stop(rig);

    rig = rig_start((struct gateway_settings){.limits.opening_ms = 500});
    p = peer_open(rig, WAY_PLAIN);
    send_frame(&p, NGHTTP2_HEADERS, 0, 1, SLICE("\x83")); /* and never the rest of them */
    client_drain(&p.client);
    peer_close(&p);
    rig_stop(rig);
}

static void a_stop_lets_calls_finish(void **state)
{
    struct rig *rig = rig_start((struct gateway_settings){.limits.stop_ms = 600000});
    struct peer p = peer_open(rig, WAY_CONNECT);
    begin(&p, 1, "/echo", GRPC);
    wait_until(rig->echo.begun == 1);

    pthread_t stopper = rig_begin_to_stop(rig);
    assert_int_equal(await_frame(&p, NGHTTP2_GOAWAY, 0), NGHTTP2_NO_ERROR);
    send_data(&p, 1, SLICE("\0\0\0\0\0"), true);
    struct outcome o = await_outcome(&p, 1);
    assert_fields(&o, "grpc-status=0;");
    pthread_join(stopper, NULL);
    peer_close(&p);
    rig_stop(rig);

    rig = rig_start((struct gateway_settings){.limits.stop_ms = 1});
    p = peer_open(rig, WAY_PLAIN);
    begin(&p, 1, "/echo", GRPC);
    wait_until(rig->echo.begun == 1);
    rig_stop_gateway(rig);
    peer_close(&p);
    rig_stop(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_ends_in_trailers),
        cmocka_unit_test(bad_framing_fails_that_call_alone),
        cmocka_unit_test(the_window_opens_when_the_body_is_wanted),
        cmocka_unit_test(streams_are_limited_and_may_be_dropped),
        cmocka_unit_test(a_full_server_gives_a_connection_one_stream),
        cmocka_unit_test(silent_streams_and_connections_are_dropped),
        cmocka_unit_test(a_stop_lets_calls_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
