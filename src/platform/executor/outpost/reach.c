#include "platform/executor/outpost/reach.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "runner/pod.h"

#include "base/mem.h"
#include "platform/executor/ports.h"

#define PORT_TRIES 64

/* The port itself must stay free for the job. An abstract socket's name belongs to a network as a
 * port does, is seen by all users, and goes with its process. */
static int claim_port(unsigned port)
{
    struct sockaddr_un name = {AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "trainyard-port-%u", port);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof name) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

bool port_hold_take(struct port_hold *hold, unsigned count, struct err *err)
{
    for (int i = 0; i < PORT_TRIES; i++) {
        hold->first = (unsigned)ports_pick((int)count);
        hold->count = 0;
        hold->fds = NEW_ARRAY(int, count);
        while (hold->count < count &&
               (hold->fds[hold->count] = claim_port(hold->first + hold->count)) >= 0)
            hold->count++;
        if (hold->count == count && ports_are_free((int)hold->first, (int)count))
            return true;
        port_hold_release(hold);
    }
    return err_set(err, ERR_UNAVAILABLE, "this node has no %u free ports in a row", count);
}

void port_hold_release(struct port_hold *hold)
{
    for (unsigned i = 0; i < hold->count; i++)
        close(hold->fds[i]);
    free(hold->fds);
    hold->fds = NULL;
    hold->count = 0;
}

struct numeric {
    char text[64];
};

static struct numeric numeric_of(const struct sockaddr *address)
{
    struct numeric out = {""};
    if (address && (address->sa_family == AF_INET || address->sa_family == AF_INET6))
        getnameinfo(address,
                    address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                                  : sizeof(struct sockaddr_in6),
                    out.text, sizeof out.text, NULL, 0, NI_NUMERICHOST);
    return out;
}

static json_t *new_interface_name(const char *address)
{
    struct ifaddrs *all = NULL;
    const struct ifaddrs *own = getifaddrs(&all) == 0 ? all : NULL;
    while (own && strcmp(numeric_of(own->ifa_addr).text, address) != 0)
        own = own->ifa_next;
    json_t *name = json_of_slice(slice_of(own ? own->ifa_name : "lo"));
    freeifaddrs(all);
    return name;
}

json_t *reach_describe(int socket, const char *chosen)
{
    struct sockaddr_storage own = {0};
    getsockname(socket, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    struct numeric dialled_from = numeric_of((struct sockaddr *)&own);
    const char *address = chosen ? chosen : dialled_from.text;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    const char *node = getenv(POD_NODE_VARIABLE);
    return json_pack("{so so* so so}", "host", json_of_slice(slice_of(node ? node : host)), "pod",
                     node ? json_of_slice(slice_of(host)) : NULL, "address",
                     json_of_slice(slice_of(address)), "interface", new_interface_name(address));
}
