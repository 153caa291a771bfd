/* planner.h: turns what the control loop wants of a replica into its runner's plan. */
#pragma once
#include "platform/executor/gpu_leases.h"
#include "platform/executor/runtime.h"
#include "runner/plan.h"

/* Real paths of folders that exist, but for the stem. */
struct replica_places {
    const char *stem, *buckets, *environments, *pip_cache;
    const char *shared;  /* the gang's credentials */
    const char *sockets; /* of the gang's replicas that answer HTTP, if it has any */
    bool shares_sockets; /* it has other replicas too */
    const char *project_id;
    struct gpu_lease gpus;
    const char *images; /* a folder, made if need be, for what is known of pulled images */
    const struct gang_plan *gang;
    const char *pantry;  /* where its pool keeps prepared data; or NULL */
    const char *objects; /* where the built-in program keeps what it downloads; or NULL */

    /* See gcs_view.h. Where there are such mounts, they make /gcs in place of `buckets`. */
    struct words bucket_mounts;
    struct porter_plan porter;
};

/* Whether the replica can be given the network that it asks for. */
MUST_USE bool plan_check_network(const struct host *host, const struct replica_plan *replica,
                                 const struct runtime *runtime, struct err *err);

/* The plan points into the arena, the host and the replica. */
MUST_USE bool plan_replica(struct arena *arena, const struct host *host,
                           const struct replica_plan *replica, const struct replica_places *places,
                           struct run_plan *plan, struct err *err);
