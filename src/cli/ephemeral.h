/* ephemeral.h: a server on a temporary home, in a child process.
 *
 * However this process ends, even by SIGKILL, the child then ends its jobs and removes the home. */
#pragma once
#include <sys/types.h>

#include "cli/site.h"

struct ephemeral {
    struct path home;
    pid_t server;
    int line_fd; /* closing it tells the server to go */
};

/* Call it before starting any thread. Returns once the server is ready. */
MUST_USE bool ephemeral_start(struct ephemeral *e, struct site_options options, struct err *err);

/* Returns once its jobs and its home are gone. */
void ephemeral_stop(struct ephemeral *e);
