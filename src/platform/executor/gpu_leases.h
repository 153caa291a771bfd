/* gpu_leases.h: which replica has which GPUs.
 *
 * A lease is a file beside the replica's claim (runner/claim.h): the line "trainyard-gpus 1", and a
 * line for each UUID. It is written before the runner starts, and counts for as long as the claim
 * says that the replica has processes. So nothing is ever given back, and no crash can lose a GPU
 * or hand one out twice.
 *
 * Threads: only one takes leases; any may read them. */
#pragma once
#include "platform/executor/executor.h"
#include "platform/executor/gpus.h"

struct gpu_lease {
    const struct gpu *items[MAX_GPUS];
    size_t count;
};

/* For an ABSENT replica of a gang in `gangs_folder`. Fails with UNAVAILABLE if too few are free. */
MUST_USE bool gpu_lease_take(const struct gpus *gpus, const char *gangs_folder, const char *stem,
                             const struct replica_plan *replica, struct gpu_lease *lease,
                             struct err *err);

/* A new array of gpu_describe, which is empty unless the replica has a lease that counts. */
json_t *gpu_lease_describe(const struct gpus *gpus, const char *stem);
