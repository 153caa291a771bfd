/* opening.h: what a connection's first bytes ask for, and the host and port that a request names.
 * Parsing only. */
#pragma once
#include "base/buf.h"

struct endpoint {
    char host[256]; /* in lower case, with no final dot; an IPv6 address keeps its brackets */
    unsigned port;
};

/* HOST or HOST:PORT. A `default_port` of 0 leaves the port 0 when there is none. */
MUST_USE bool endpoint_parse(struct slice text, unsigned default_port, struct endpoint *out);

/* Whether `host` is `domain`, or a name beneath it. */
bool host_is_within(const char *host, const char *domain);

#define OPENING_MAX_BYTES (16 * KIB)

enum opening_kind {
    OPENING_INCOMPLETE,
    OPENING_TLS,
    OPENING_HTTP2,
    OPENING_HTTP1,
    OPENING_CONNECT,
};

struct opening {
    enum opening_kind kind;
    /* The rest is for CONNECT. */
    size_t size_bytes; /* whatever follows belongs to the tunnel */
    struct endpoint target;
    struct slice authorization; /* of Proxy-Authorization; points into the bytes */
};

/* Fails only for a CONNECT that is malformed or too long. */
MUST_USE bool opening_parse(struct slice bytes, struct opening *out, struct err *err);

/* Appends the password in "Basic BASE64". */
MUST_USE bool opening_password(struct slice authorization, struct buf *password);

/* The size of an HTTP message's head, with its empty line, or 0 if it is incomplete. */
size_t head_size(struct slice bytes);
