/* shapes.h: the machines of a PersistentResource, which Google calls its resourcePools, and the
 * room that they stand for here. All JSON is in canonical form.
 *
 * Threads: any. */
#pragma once
#include "platform/control/machine_spec.h"
#include "platform/control/yard.h"
#include "platform/schema/rules.h"

#define POOL_MAX_SHAPES 16
#define POOL_MAX_REPLICAS 1000 /* of one shape */

extern const struct field_rule pool_rules[];

/* Machines are alike if this is: "n1-standard-4", or "g2-standard-8 with 1 NVIDIA_L4". */
struct shape_name {
    char text[200];
};

struct shape_name shape_name_of(const json_t *machine_spec);

struct shape {
    struct shape_name name;
    const json_t *machine_spec;
    const char *machine_type, *accelerator; /* the second is NULL if it has none */
    int64_t accelerator_count;
    int64_t least, most; /* replicas */
    bool autoscales;
};

size_t shape_count(const json_t *resource);
struct shape shape_at(const json_t *resource, size_t index);
/* The replicas that it may have of that shape, in all its resourcePools. */
int64_t shapes_most(const json_t *resource, const char *shape_name);

/* Refuses what Vertex AI does, and gives each resource pool an id. */
MUST_USE bool shapes_check(json_t *resource, struct err *err);

struct pool_room {
    struct amount least, most;
    struct machine_size asked; /* by the least replicas, before any scaling down */
};

/* Fails if the site could never hold the least replicas. */
MUST_USE bool shapes_measure(const struct yard *yard, const json_t *resource,
                             struct pool_room *room, struct err *err);
