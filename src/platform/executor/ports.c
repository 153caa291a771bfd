#include "platform/executor/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/entropy.h"

#define FIRST_PORT 12000
#define PORT_LIMIT 29000 /* PyTorch's defaults and Kubernetes's node ports lie above */

int ports_pick(int count)
{
    uint32_t random;
    entropy_fill(&random, sizeof random);
    return FIRST_PORT + (int)(random % (uint32_t)(PORT_LIMIT - FIRST_PORT - count));
}

/* Any other failure is no reason to hold a job back. */
static bool is_taken(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_ANY)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool taken = bind(fd, (struct sockaddr *)&address, sizeof address) != 0 && errno == EADDRINUSE;
    close(fd);
    return taken;
}

bool ports_are_free(int first, int count)
{
    for (int port = first; port < first + count; port++)
        if (is_taken(port))
            return false;
    return true;
}
