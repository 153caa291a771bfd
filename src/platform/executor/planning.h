/* planning.h: what the parts of the planner share. */
#pragma once
#include "platform/executor/planner.h"
#include "platform/executor/runtime.h"

#define JOB_SOCKETS "/run/sockets"

struct planner {
    struct arena *arena;
    const struct host *host;
    const struct replica_plan *replica;
    const struct replica_places *places;
    struct runtime runtime;
    struct run_plan *plan;
    bool is_contained, has_own_root; /* the latter in a sandbox too */
    const char *model_folder;        /* as the replica sees it; or NULL */
    size_t words_done; /* at the start of its command, whose work its environment has done */
};

/* The interpreter, and the cached environment that it gets. */
MUST_USE bool plan_python(struct planner *p, struct err *err);

struct words plan_bucket_mounts(struct planner *p); /* those that make /gcs */

/* The engine's command lines, once all else is planned. */
MUST_USE bool plan_container(struct planner *p, struct err *err);

/* In a pod, whose network is its own, and whose variables the cluster has set. */
void plan_pod_container(struct planner *p);
void plan_pod_buckets(const struct planner *p);
void plan_pod_variables(struct planner *p, struct words *env);
bool plan_pod_has_one_server(const struct planner *p); /* false if it is no pod */

/* For a replica that answers HTTP: the command of one of our servers, and then, once its command
 * and variables are known, how it is reached. */
void plan_server_command(struct planner *p);
MUST_USE bool plan_service(struct planner *p, struct err *err);

/* Once its variables are known: where a network of its own is to lead. */
void plan_way_out(struct planner *p);

/* These come after plan_service. */
void plan_isolation(struct planner *p);
void plan_secrets(struct planner *p);
