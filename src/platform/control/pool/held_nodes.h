/* held_nodes.h: the nodes that a cluster keeps for pools, one for each of a pool's least replicas.
 *
 * Threads: the control loop only, inside a transaction. */
#pragma once
#include "platform/control/pool/record.h"

/* Tells the executor of every pool that has its room in our queue. */
MUST_USE bool held_nodes_ask(const struct yard *yard, struct txn *t, struct err *err);

/* True where no nodes are kept. Otherwise as `holds_pool` in executor.h. */
bool held_nodes_are_ready(const struct yard *yard, const struct pool_record *p, struct err *why);
