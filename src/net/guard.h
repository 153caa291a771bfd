/* guard.h: which addresses are on the public internet, and so may be reached on a user's word.
 * Arithmetic only: nothing here looks up a name or opens a socket. */
#pragma once
#include <netinet/in.h>

#include "base/slice.h"

/* Throughout, an IPv4 address is held in its mapped form, ::ffff:a.b.c.d. */
struct ip_range {
    struct in6_addr first;
    unsigned prefix_bits;
};

bool ip_of_socket(const struct sockaddr *address, struct in6_addr *out); /* false if it has none */
bool ip_parse(struct slice text, struct in6_addr *out);       /* IPv6 with or without brackets */
bool ip_range_parse(struct slice text, struct ip_range *out); /* an address, or ADDRESS/BITS */
bool ip_range_holds(const struct ip_range *range, const struct in6_addr *ip);

/* The IPv4 address that a NAT64 or 6to4 address leads to; any other is returned as it is. */
struct in6_addr ip_unwrap(const struct in6_addr *ip);

/* NULL for a public address. Otherwise what it is, such as "a private address". */
const char *guard_classify(const struct in6_addr *ip);
