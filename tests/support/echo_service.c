#include "support/echo_service.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>

struct visit {
    struct echo *echo;
    struct exchange *x;
    uint64_t number, size_bytes, sum;
    bool has_failed, is_half_cleaned;
};

uint64_t echo_sum(uint64_t before, struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        before = before * 31 + (unsigned char)bytes.data[i];
    return before;
}

static void send_head(struct exchange *x)
{
    const struct request_head *h = exchange_head(x);
    json_t *answer =
        json_pack("{ss ss ss ss ss ss sI sb sb sb ss?}", "method", h->method, "path", h->path,
                  "query", h->query, "host", h->host, "url", h->base_url, "peer", h->peer, "length",
                  (json_int_t)h->content_length, "grpc", h->is_grpc, "secure", h->is_secure,
                  "loopback", h->from_loopback, "probe", exchange_header(x, "X-PROBE"));
    exchange_respond_json(x, 200, answer);
    json_decref(answer);
}

static void send_back(void *context, struct slice body)
{
    struct visit *v = context;
    assert(body.data[body.size] == '\0');
    v->echo->resumed++;
    exchange_respond(v->x, 200, "application/octet-stream", body);
}

static bool add_to_sum(void *context, struct slice piece)
{
    struct visit *v = context;
    assert(!v->has_failed && piece.size > 0);
    v->sum = echo_sum(v->sum, piece);
    v->size_bytes += piece.size;
    v->echo->streamed_bytes += piece.size;
    v->has_failed = v->number && v->size_bytes >= v->number;
    return !v->has_failed;
}

static void send_sum(void *context)
{
    struct visit *v = context;
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 " %" PRIu64, v->size_bytes, v->sum);
    v->echo->resumed++;
    if (v->has_failed)
        exchange_fail(v->x, &(struct err){ERR_RESOURCE_EXHAUSTED, "the disk is full"});
    else
        exchange_respond(v->x, 200, "text/plain", slice_of(text));
}

static void send_awake(void *context)
{
    send_back(context, SLICE("awake"));
}

static void send_status(struct exchange *x, unsigned status)
{
    exchange_add_header(x, "Range", "bytes=0-9");
    exchange_add_header(x, "X-Forged", "a\r\nX-Injected: b");
    exchange_add_header(x, "Content-Length", "77");
    exchange_respond(x, status, NULL, SLICE(""));
}

static void clean_up_first(void *context)
{
    ((struct visit *)context)->is_half_cleaned = true;
}

static void clean_up_last(void *context)
{
    struct visit *v = context;
    assert(v->is_half_cleaned);
    v->echo->cleaned_up++;
}

static void serve(void *context, struct exchange *x)
{
    static const struct body_sink sink = {add_to_sum, send_sum};
    struct echo *echo = context;
    const char *path = exchange_head(x)->path;
    struct visit *v = arena_alloc(exchange_arena(x), sizeof *v);
    *v = (struct visit){echo, x, strtoull(exchange_head(x)->query, NULL, 10)};
    exchange_defer(x, clean_up_last, v);
    exchange_defer(x, clean_up_first, v);
    echo->begun++;

    if (strcmp(path, "/head") == 0)
        send_head(x);
    else if (strcmp(path, "/echo") == 0 || (strcmp(path, "/gate") == 0 && !sem_wait(&echo->gate)))
        exchange_collect(x, v->number ? v->number : 8 * MIB, send_back, v);
    else if (strcmp(path, "/sum") == 0)
        exchange_stream(x, &sink, v);
    else if (strcmp(path, "/file") == 0)
        exchange_respond_file(x, 206, "application/octet-stream",
                              open(echo->file.text, O_RDONLY | O_CLOEXEC), 1, v->number);
    else if (strcmp(path, "/pause") == 0)
        exchange_pause(x, (unsigned)v->number, send_awake, v);
    else if (strcmp(path, "/keep") == 0)
        echo->kept = x;
    else if (strcmp(path, "/status") == 0)
        send_status(x, (unsigned)v->number);
    else
        exchange_fail(x, &(struct err){ERR_NOT_FOUND, "no caf\xc3\xa9 is 100% here"});
}

static bool may_tunnel(void *context, struct slice token, struct err *err)
{
    return slice_equal(token, SLICE(ECHO_TUNNEL_TOKEN)) ||
           err_set(err, ERR_UNAUTHENTICATED, "that is not the token");
}

struct gateway_service echo_service(struct echo *echo)
{
    sem_init(&echo->gate, 0, 0);
    return (struct gateway_service){serve, may_tunnel, echo};
}
