/* transport.h: an exchange as HTTP/1.1 and HTTP/2 see it.
 *
 * A transport makes an exchange, notes its headers, begins it, offers it the body, sends its reply,
 * and detaches from it. It may detach at any point; the exchange then ends by itself.
 * Threads: the loop's. */
#pragma once
#include "net/loop.h"
#include "net/proxy.h"

/* What all of a gateway's exchanges share. */
struct exchanges {
    struct loop *loop;
    const struct gateway_service *service;
    const struct proxy *proxy;
    unsigned port;
    struct workers *workers;
    size_t lent_count, collected_bytes;
};

struct caller {
    char address[INET6_ADDRSTRLEN];
    bool is_secure, from_loopback;
};

struct caller caller_of(const struct sockaddr *peer, bool is_secure);

/* These only take note, and act on a later turn of the loop; but `cut` may detach. */
struct transport {
    /* The exchange may now want more of the body, have a reply, or have more of one. */
    void (*wake)(void *link);
    void (*cut)(void *link); /* the reply cannot be completed */
    bool is_http2;
};

struct header {
    const char *name, *value;
    STAILQ_ENTRY(header) link;
};

STAILQ_HEAD(header_list, header);

struct reply {
    unsigned status;
    struct header_list headers;
    uint64_t size_bytes;
    bool is_bodiless;          /* it has a size but sends nothing, as for HEAD */
    struct slice ready;        /* what can be sent now; all of it, unless it comes from a file */
    const struct err *failure; /* for gRPC; NULL on success */
};

struct exchange *exchange_new(struct exchanges *all, const struct caller *caller,
                              const struct transport *transport, void *link);
/* The request line goes by HTTP/2's names, ":method" and ":path". */
void exchange_note_header(struct exchange *x, struct slice name, struct slice value);
/* `ends_here` if a request without a Content-Length has no body. */
void exchange_begin(struct exchange *x, bool ends_here);
void exchange_detach(struct exchange *x);

bool exchange_wants_body(const struct exchange *x);
bool exchange_is_paused(const struct exchange *x);
/* Tells the body's size ahead of it, so that one past the limit is refused at once. */
void exchange_expect(struct exchange *x, uint64_t size_bytes);
size_t exchange_offer(struct exchange *x, struct slice piece); /* returns how much it took */
void exchange_end_body(struct exchange *x);                    /* once all has been taken */
/* Answers in the service's stead, while the exchange wants its body. */
void exchange_refuse(struct exchange *x, unsigned status, const struct err *err);

const struct reply *exchange_reply(const struct exchange *x); /* NULL until there is one */
/* Moves up to `size` bytes of the reply's body to `out`. After a 0, wait to be woken. */
size_t exchange_take_reply(struct exchange *x, char *out, size_t size);
