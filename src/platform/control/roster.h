/* roster.h: the plans of a gang's replicas, and the memory that they point into. */
#pragma once
#include "base/arena.h"
#include "platform/control/machine_types.h"
#include "platform/db/logs.h"
#include "platform/executor/executor.h"

/* A way in which a gang does not get what it asked for. */
struct remark {
    struct remark *next;
    enum severity severity;
    char text[400];
};

/* Start from zeros. */
struct roster {
    struct replica_plan *replicas; /* in the arena; the first is the primary */
    size_t count;
    struct remark *remarks; /* in the arena, in the order that they were made */
    struct arena arena;
    json_t *made;  /* an array of the JSON that the plans point into */
    json_t *owner; /* the resource that was planned, if the roster holds it */
};

void roster_fini(struct roster *roster);
PRINTF_LIKE(3)
void roster_remark(struct roster *roster, enum severity severity, const char *format, ...);
struct machine_size roster_total(const struct roster *roster);
struct accelerators roster_accelerators(const struct roster *roster); /* a gang has one kind */

struct machine_size replica_plan_size(const struct replica_plan *replica);
void replica_plan_resize(struct replica_plan *replica, struct machine_size size);
