/* bridge.h: carries each connection that a listener accepts to one TCP address, byte for byte.
 *
 * It is how a connection crosses into or out of a replica's network. Nothing is read from one side
 * while the other has yet to take what came before, and the end of each direction is passed on.
 * It never blocks, and its caller must have SIGPIPE blocked. */
#pragma once
#include <netinet/in.h>

#include "base/err.h"

struct tcp_address {
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    };
    socklen_t size;
};

bool tcp_address_parse(struct tcp_address *address, const char *numeric_host, unsigned port);

struct bridge;

/* Takes the listener, which must not block, even if it fails. */
MUST_USE struct bridge *bridge_new(int listener, const struct tcp_address *target, struct err *err);
void bridge_free(struct bridge *b); /* accepts NULL */

int bridge_descriptor(const struct bridge *b); /* readable when there is something to carry */
void bridge_carry(struct bridge *b);

/* While so, a connection is closed as soon as its client sends anything. Answers still pass. */
void bridge_refuse(struct bridge *b, bool refuses);

/* Closes the listener, and carries what is under way for that long at most. */
void bridge_drain(struct bridge *b, double seconds);
