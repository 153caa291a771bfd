/* replicas.h: the replicas of deployed models, as they are stored and as the router finds them.
 *
 *     waiting --> starting --> ready --> leaving --(drained)--> stopping --> ended --> forgotten
 *
 * Each is a service (workload.h) of one process, and is never restarted: another takes its place.
 *
 * Threads: any, inside a transaction. Only the fleet changes them. */
#pragma once
#include "platform/control/attempt.h"
#include "platform/control/machine_spec.h"
#include "platform/control/serving/deployment.h"
#include "platform/registry/registry.h"
#include "platform/router/router.h"

extern const struct workload_kind serving_replica_kind;

struct serving_replica {
    int64_t workload;
    char id[32];
    int generation;                                       /* of its deployment */
    int64_t create_time_us, ready_time_us, leave_time_us; /* the last two are 0 until then */

    enum workload_phase phase;
    bool is_cancelled;
    bool is_held_up; /* it has to wait for room */

    bool is_routed; /* the router has it, and gave its `health` */
    struct replica_health health;
};

struct replica_list {
    struct serving_replica *items; /* oldest first */
    size_t count;
};

#define EACH_REPLICA(r, list)                                                                      \
    for (struct serving_replica * (r) = (list).items; (r) && (r) < (list).items + (list).count;    \
         (r)++)

struct replica_list serving_replicas_load(const struct yard *yard, struct txn *t,
                                          const char *endpoint, const char *model);
void replica_list_fini(struct replica_list *list);

/* A new array of {"id", "state", "generation", "createTime", "readyTime", "detail"}. */
json_t *serving_replicas_describe(const struct yard *yard, struct txn *t, const char *endpoint,
                                  const char *model);

/* Refuses a deployment if the replicas that it must have could never fit the site or the quota. */
MUST_USE bool serving_replicas_check(const struct yard *yard, struct txn *t,
                                     const struct deployment *d, struct err *err);
/* For how many more there is room now. If a quota leaves none, `*quota` names it. */
int64_t serving_replicas_room(const struct yard *yard, struct txn *t, const struct deployment *d,
                              struct quota_text *quota);
MUST_USE bool serving_replica_add(const struct yard *yard, struct txn *t,
                                  const struct deployment *d, const struct model_version *version,
                                  struct err *err);
void serving_replica_save(struct txn *t, const struct serving_replica *r); /* its times */
MUST_USE bool serving_replica_stop(struct txn *t, struct serving_replica *r, struct err *err);
void serving_replica_forget(struct txn *t, const struct serving_replica *r); /* once it has ended */

bool serving_replica_is_ready(const struct serving_replica *r); /* and not leaving */
struct gang_id serving_replica_gang(const struct serving_replica *r);
bool serving_replica_workload(struct txn *t, const struct serving_replica *r, struct workload *w);
struct machine serving_machine(const struct yard *yard, const struct deployment *d);
/* What one of its replicas gets here. */
struct machine_size serving_replica_size(const struct yard *yard, const struct deployment *d);
