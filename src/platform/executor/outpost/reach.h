/* reach.h: where an outpost's replicas can be reached by their peers. */
#pragma once
#include "base/json.h"

/* Ports in a row that no other outpost on this network address will offer while `fds` are open. */
struct port_hold {
    unsigned first, count;
    int *fds;
};

MUST_USE bool port_hold_take(struct port_hold *hold, unsigned count, struct err *err);
void port_hold_release(struct port_hold *hold); /* accepts zeros */

/* A new {"host", "address", "interface"}, and in one "pod". The address is `chosen`, or else the
 * socket's own. */
json_t *reach_describe(int socket, const char *chosen);
