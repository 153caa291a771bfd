/* holdings.h: the pools for which a cluster is to keep nodes, and what it last said of each.
 * The gangs' lock guards them. */
#pragma once
#include "base/arena.h"
#include "platform/executor/executor.h"
#include "platform/executor/remote/cluster.h"

/* One list of wishes, which never change. */
struct holdings {
    struct arena arena;
    size_t users;
    struct cluster_order *orders;
    struct sighting *sightings; /* UNKNOWN until the cluster has been asked */
    size_t count;
    bool is_asked;
};

/* Replaces `*current`, which may be NULL, unless it is for the same nodes. Returns whether it did.
 */
bool holdings_wish(struct holdings **current, const struct pool_plan *plans, size_t count);
void holdings_release(struct holdings *h); /* accepts NULL */

/* As `holds_pool` in executor.h. `h` may be NULL. */
bool holdings_have(const struct holdings *h, const struct pool_plan *plan, struct err *why);
