/* plan_gpus.h: the planner's part for GPUs. */
#pragma once
#include "platform/executor/planning.h"

/* Refuses a replica with GPUs whose CUDA the driver is too old for. Safe from any thread. */
MUST_USE bool plan_check_driver(const struct host *host, const struct replica_plan *replica,
                                const struct runtime *runtime, struct err *err);

/* Adds to the banner, the variables and the mounts, so it comes after those. */
MUST_USE bool plan_gpus(struct planner *p, struct err *err);
