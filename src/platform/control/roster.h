/* roster.h: the plans of a gang's replicas, and the memory that they point into. */
#pragma once
#include "base/arena.h"
#include "platform/control/machine_types.h"
#include "platform/executor/executor.h"

/* Start from zeros. */
struct roster {
    struct replica_plan *replicas; /* in the arena; the first is the primary */
    size_t count;
    struct arena arena;
    json_t *made; /* an array that keeps the plans' own JSON alive */
};

void roster_fini(struct roster *roster);
struct machine_size roster_total(const struct roster *roster);

struct machine_size replica_plan_size(const struct replica_plan *replica);
void replica_plan_resize(struct replica_plan *replica, struct machine_size size);
