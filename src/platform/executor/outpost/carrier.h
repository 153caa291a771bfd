/* carrier.h: the connections that an outpost carries, each on a link and a thread of its own: those
 * of jobs to the server, and those of the router to a replica. Threads: any. */
#pragma once
#include "platform/executor/remote/errands.h"
#include "platform/executor/remote/link.h"

struct carrier {
    const struct ticket *ticket;
    size_t post;
    char outpost[64]; /* tells this outpost from any other that claims its post */
    struct errands errands;
    int listener;
    struct host_port door; /* on loopback, where jobs find the server */
};

/* Borrows the ticket. Call carrier_fini even if it fails. */
MUST_USE bool carrier_init(struct carrier *c, const struct ticket *ticket, size_t post,
                           struct err *err);
void carrier_fini(struct carrier *c);

/* A new first message, which says whose it is. Takes the members, which may be NULL. */
json_t *carrier_opening(const struct carrier *c, const char *op, json_t *members);

void carrier_answer(struct carrier *c, uint64_t call, const char *socket_path);
