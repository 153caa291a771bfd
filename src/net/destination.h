/* destination.h: where to connect for a host that a user has named, if the guard allows any place.
 * Connect to these very addresses: a name that is looked up again may lead elsewhere.
 * Threads: any but the loop's, as a look-up can be slow. */
#pragma once
#include "net/listener.h"
#include "net/proxy.h"

#define DESTINATION_MAX_ADDRESSES 8

struct destination {
    const struct upstream *upstream; /* if it is not NULL, the addresses are the site's proxy's */
    struct address addresses[DESTINATION_MAX_ADDRESSES];
    size_t count;
};

/* Fails with PERMISSION_DENIED if the guard refuses it. */
MUST_USE bool destination_find(const struct proxy *proxy, const struct endpoint *target,
                               struct destination *to, struct err *err);
