#include "net/destination.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>

static bool is_own_address(const struct ifaddrs *interfaces, const struct in6_addr *ip)
{
    struct in6_addr reached = ip_unwrap(ip), own;
    for (const struct ifaddrs *i = interfaces; i; i = i->ifa_next)
        if (i->ifa_addr && ip_of_socket(i->ifa_addr, &own) &&
            (IN6_ARE_ADDR_EQUAL(&own, &reached) || IN6_ARE_ADDR_EQUAL(&own, ip)))
            return true;
    return false;
}

static bool look_up(const struct endpoint *endpoint, struct destination *to, struct err *err)
{
    struct slice name = slice_of(endpoint->host);
    if (slice_take_prefix(&name, SLICE("[")))
        name.size--;
    char host[sizeof endpoint->host], port[16];
    snprintf(host, sizeof host, "%.*s", (int)name.size, name.data);
    snprintf(port, sizeof port, "%u", endpoint->port);

    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    to->count = 0;
    int status = getaddrinfo(host, port, &hints, &found);
    if (status != 0)
        return err_set(err, ERR_UNAVAILABLE, "cannot look up %s: %s", host, gai_strerror(status));
    for (const struct addrinfo *a = found; a && to->count < DESTINATION_MAX_ADDRESSES;
         a = a->ai_next) {
        struct address *address = &to->addresses[to->count++];
        memcpy(&address->storage, a->ai_addr, a->ai_addrlen);
        address->size = a->ai_addrlen;
    }
    freeaddrinfo(found);
    return true;
}

/* Drops the addresses that the guard refuses. The site's proxy may pick any of them, so with one
 * they must all pass. */
static bool keep_permitted(const struct proxy *proxy, const struct endpoint *target,
                           struct destination *to, struct err *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return err_system(err, "cannot list this server's addresses");
    size_t found = to->count;
    to->count = 0;
    for (size_t i = 0; i < found; i++) {
        struct in6_addr ip = in6addr_any;
        ip_of_socket(&to->addresses[i].any, &ip);
        bool is_own = is_own_address(interfaces, &ip);
        if (proxy_permits(proxy, target, &ip, is_own, err))
            to->addresses[to->count++] = to->addresses[i];
    }
    freeifaddrs(interfaces);
    return to->upstream ? to->count == found : to->count > 0;
}

bool destination_find(const struct proxy *proxy, const struct endpoint *target,
                      struct destination *to, struct err *err)
{
    to->upstream = proxy_upstream(proxy, target);
    bool is_permitted = look_up(target, to, err)
                            ? keep_permitted(proxy, target, to, err)
                            : to->upstream && proxy_permits(proxy, target, NULL, false, err);
    return is_permitted && (!to->upstream || look_up(&to->upstream->endpoint, to, err));
}
