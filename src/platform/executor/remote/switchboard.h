/* switchboard.h: the port that outposts dial. Each link gets a thread, which does what the link's
 * first message asks. */
#pragma once
#include "platform/executor/remote/errands.h"
#include "platform/executor/remote/session.h"

struct switchboard {
    struct remote_gangs *gangs;
    struct link_key key;
    struct host_port server; /* its API, on loopback */
    const json_t *node;      /* for the doctor */

    int listener;
    struct errands errands;
    struct calls calls;
    _Atomic unsigned strangers; /* connections that have yet to show a key and say what they want */
};

/* The first four members must be set. An empty host is every address. */
MUST_USE bool switchboard_open(struct switchboard *b, const struct host_port *address,
                               struct err *err);
void switchboard_close(struct switchboard *b); /* one that was opened */
