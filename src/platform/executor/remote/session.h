/* session.h: the server's end of the link that an outpost keeps open, and of the router's calls
 * that pass through it. outpost/outpost.h has the protocol. */
#pragma once
#include "platform/executor/remote/gangs.h"
#include "platform/executor/remote/link.h"

/* Connections from the router that an outpost has been asked to answer. The gangs' lock guards it.
 */
struct calls {
    LIST_HEAD(, call) waiting;
    uint64_t last_number;
};

/* Returns when the link has broken, or the outpost has been dismissed. `opening` is its `seat`. */
void session_run(struct remote_gangs *gangs, struct calls *calls, struct link *link,
                 json_t *opening, int cancel_fd);

/* The connection, which is now the caller's; or -1. */
int calls_take(struct calls *calls, const struct remote_gang *g, uint64_t number);

/* The seat that a message's "post" names, if its "outpost" holds that; or NULL. */
struct seat *session_seat(const struct remote_gang *g, const json_t *message);
