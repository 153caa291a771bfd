/* nodes.h: the nodes that a cluster has, and what they could hold. Arithmetic only. */
#pragma once
#include "platform/executor/executor.h"
#include "platform/executor/remote/cluster.h"

/* With no shapes, nothing is known, and everything is taken to fit. */
struct nodes {
    struct node_shape *shapes; /* owned */
    size_t count;
};

/* A list like [{count: 4, cpus: 32, memory_gib: 256, accelerator: NVIDIA_L4, accelerator_count:
 * 2}]. Fails with INVALID_ARGUMENT. */
MUST_USE bool nodes_read(const json_t *list, struct nodes *nodes, struct err *err);
json_t *nodes_describe(const struct nodes *nodes); /* a new such list */

struct capacity nodes_capacity(const struct nodes *nodes); /* only the amounts */

/* How many replicas each post has: 1, or all of them. */
size_t replicas_in_a_post(const struct replica_plan *replicas, size_t count);
struct post post_of(const struct replica_plan *replicas, size_t count); /* only its sizes */

/* As `fit` in executor.h. Fails with FAILED_PRECONDITION, and then changes nothing. */
MUST_USE bool nodes_fit(const struct nodes *nodes, struct replica_plan *replicas, size_t count,
                        bool may_shrink, struct err *err);
