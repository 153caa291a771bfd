/* gateway.h: one port for HTTP, TLS, CONNECT and gRPC, told apart by a connection's first bytes.
 *
 * CONNECT to a name under googleapis.com is answered here, inside TLS. CONNECT to any other host is
 * a tunnel, for a loopback caller with a credential. Off loopback, CONNECT to ourselves is the only
 * plain text that is accepted.
 *
 * Threads: one network loop, which never touches the disk, and workers that run the service. */
#pragma once
#include "net/authority.h"
#include "net/exchange.h"
#include "net/listener.h"

struct gateway;

/* Both are called on workers. */
struct gateway_service {
    void (*serve)(void *context, struct exchange *x);
    /* Whether the password in a proxy URL may open tunnels. */
    bool (*may_tunnel)(void *context, struct slice token);
    void *context;
};

/* All of it must outlast the gateway. */
struct gateway_settings {
    const struct authority *authority;
    /* The site's own PEM files, for clients that connect directly under one of its names. Optional.
     */
    const char *certificate_file, *key_file;
    const json_t *proxy; /* the `proxy` section of the configuration; may be NULL */
};

/* Borrows the listener. */
MUST_USE struct gateway *gateway_start(const struct listener *listener,
                                       const struct gateway_settings *settings,
                                       const struct gateway_service *service, struct err *err);

/* Stops accepting, gives the exchanges under way a few seconds, ends the rest and frees the
 * gateway. Accepts NULL. */
void gateway_stop(struct gateway *gateway);
