/* tunnel.h: CONNECT to a host that is not answered here.
 *
 * The credential is checked and the name looked up on threads of their own, so that a slow resolver
 * holds up no API call. The addresses that the guard passed are the ones connected to; the name is
 * never looked up twice.
 * Threads: the loop's. */
#pragma once
#include "net/proxy.h"
#include "net/wire.h"

#define TUNNEL_ESTABLISHED SLICE("HTTP/1.1 200 Connection established\r\n\r\n")

struct tunnels {
    struct loop *loop;
    struct workers *resolvers;
    const struct proxy *proxy;
    const struct gateway_service *service;
};

/* Takes the client's wire, from which the CONNECT has been read. */
void tunnel_open(const struct tunnels *tunnels, struct wire *client, const struct opening *request);
