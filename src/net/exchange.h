/* exchange.h: one request and its answer, over HTTP/1.1, HTTP/2 or unary gRPC.
 *
 * The gateway (gateway.h) hands each exchange to its service once the headers have come. From then
 * on exactly one party holds it. The holder passes it on with one of the calls marked "gives up",
 * and touches neither it nor its memory afterwards.
 *
 * Threads: every callback runs on one of the gateway's workers, and may use the disk. Callbacks of
 * one exchange never overlap. No worker ever waits for a client. A holder may return and give the
 * exchange up later, from any thread; one given up in a callback moves on when that returns.
 *
 * The exception is an exchange that is on the loop, where the service took it or exchange_go put
 * it. Its callbacks and clean-ups run there and must not block, and it is given up there. */
#pragma once
#include "base/arena.h"
#include "base/json.h"

struct exchange;

struct request_head {
    const char *method;
    const char *path, *query; /* as they were sent; the query has no "?" and may be "" */
    const char *host;         /* in lower case, without a port, IPv6 in brackets; may be "" */
    const char *base_url; /* how the client addressed us, such as https://storage.googleapis.com */
    const char *peer;     /* its address */
    int64_t content_length; /* -1 if it is not known in advance */
    bool is_grpc, is_secure, from_loopback;
};

/* What these return lasts as long as the exchange. Repeats of a header are joined by ", ". */
const struct request_head *exchange_head(const struct exchange *x);
const char *exchange_header(const struct exchange *x, const char *name); /* any case; or NULL */
struct arena *exchange_arena(struct exchange *x);

/* Runs when the exchange ends, however it does: answered, cut off by the client or by a shutdown.
 * It never overlaps a holder. Several run last first, before the arena goes. */
void exchange_defer(struct exchange *x, void (*clean_up)(void *context), void *context);

/* Gives up the exchange until the whole body has come; for gRPC that is its one message. A body
 * past the limit is refused, and then `resume` is not called. A NUL follows the body. */
void exchange_collect(struct exchange *x, size_t limit_bytes,
                      void (*resume)(void *context, struct slice body), void *context);

struct body_sink {
    /* The pieces in order, in constant memory. After a false the rest is dropped. */
    bool (*write)(void *context, struct slice piece);
    /* Holds the exchange again, at the body's end or after a false. Not called if the client left
     * or stalled. */
    void (*finish)(void *context);
};

/* Gives up the exchange while the body streams to `sink`, which must outlast it. HTTP only. */
void exchange_stream(struct exchange *x, const struct body_sink *sink, void *context);

/* Gives up the exchange for a while, keeping no worker. `resume` is not called if the client left,
 * and is called early when the gateway is stopping. */
void exchange_pause(struct exchange *x, unsigned delay_ms, void (*resume)(void *context),
                    void *context);

enum exchange_place { ON_WORKER, ON_LOOP };

/* Gives up the exchange to `resume` in that place, at once if it is there already. `resume` is not
 * called if the client has left. */
void exchange_go(struct exchange *x, enum exchange_place place, void (*resume)(void *context),
                 void *context);

/* For a holder on the loop that will return without giving the exchange up. If the client leaves
 * first, `on_hang_up` is called, and the exchange is taken from the holder. */
void exchange_await(struct exchange *x, void (*on_hang_up)(void *context), void *context);

/* Copies both. A value with control characters is left out, and so are the headers that frame a
 * message, such as Content-Length. For gRPC this is metadata. */
void exchange_add_header(struct exchange *x, const char *name, const char *value);

/* Each of the rest answers, and gives up the exchange for good. The body need not have been read.
 * For gRPC, `body` is the message, and the status and type are not used. */
void exchange_respond(struct exchange *x, unsigned status, const char *content_type,
                      struct slice body);
void exchange_respond_json(struct exchange *x, unsigned status, const json_t *body);
/* Takes `fd`. Workers read it piece by piece; if it turns out short, the connection is cut. */
void exchange_respond_file(struct exchange *x, unsigned status, const char *content_type, int fd,
                           uint64_t offset, uint64_t size_bytes);
/* Workers call `fill` for each piece in turn, and it fills all of `room`. If it fails, the
 * connection is cut. */
void exchange_respond_pieces(struct exchange *x, unsigned status, const char *content_type,
                             uint64_t size_bytes,
                             bool (*fill)(void *context, char *room, size_t size), void *context);
/* {"error": {"code", "message", "status"}} as Google's APIs answer, or a gRPC status. */
void exchange_fail(struct exchange *x, const struct err *err);
/* The same, with an HTTP status other than the usual one for the error's code. */
void exchange_fail_with(struct exchange *x, unsigned status, const struct err *err);
