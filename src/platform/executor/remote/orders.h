/* orders.h: a gang's plan, and its replicas' statuses, as they travel between the server and an
 * outpost. Members that a reader does not know are passed over, and those that it misses are zero.
 */
#pragma once
#include "base/arena.h"
#include "platform/executor/executor.h"

/* A new object that shares nothing with the plan. Its "replicas" are in order. */
json_t *orders_of_plan(const struct gang_plan *plan);
/* The plan points into the object and the arena. Fails with DATA_LOSS. */
MUST_USE bool orders_read_plan(struct arena *arena, const json_t *orders, struct gang_plan *plan,
                               struct err *err);

json_t *orders_of_status(const struct replica_status *status); /* a new object */
bool orders_read_status(const json_t *object, struct replica_status *status);
