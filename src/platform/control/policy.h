/* policy.h: what the site allows jobs: the `jobs` section of its configuration, and what follows
 * from that and the size of the machine. It never changes once it is read. */
#pragma once
#include "platform/control/machine_types.h"
#include "platform/control/quota.h"
#include "platform/executor/executor.h"
#include "platform/scheduler/amount.h"

#define GANG_MAX_REPLICAS 256

struct accelerator_stock {
    char name[64]; /* Google's, such as NVIDIA_L4 */
    int64_t count;
};

struct policy {
    struct machine_size machine;        /* no gang gets more */
    struct machine_size budget;         /* what the running gangs' limits may add up to */
    struct machine_size serving_budget; /* the same for endpoints' replicas, beside that */
    struct quota quota;                 /* of a project, unless an admin sets another */
    bool is_sandboxed, can_isolate, is_cluster, ignore_accelerators;
    bool scale_down;     /* what asks for more than the machine has; if not, that is refused */
    uint64_t overcommit; /* 0 unless the site has chosen one */
    uint64_t max_running, max_restarts;
    uint64_t max_same_failures, stall_seconds; /* each 0 for never */
    uint64_t stop_grace_seconds;               /* between SIGTERM and SIGKILL */
    uint64_t linger_seconds;    /* for the others, once the primary replica has succeeded */
    uint64_t patience_seconds;  /* after which the job that has waited longest goes first */
    uint64_t pool_data_percent; /* of the machine's memory, for the data that pools keep in it */
    json_t *machine_types, *serving_size;
    json_t *shares; /* projects' weights in the queue, by id */
    struct accelerator_stock accelerators[MAX_ACCELERATOR_KINDS]; /* in the order of `dimension` */
    size_t accelerator_kinds;
};

/* `section` may be NULL, and must outlast the policy. Fails with INVALID_ARGUMENT. */
MUST_USE bool policy_read(struct policy *policy, const json_t *section, struct capacity capacity,
                          struct err *err);

/* Whether the site or Google has a machine type of that name. If not, it gives the default's size.
 */
bool policy_find_size(const struct policy *policy, const char *machine_type,
                      struct machine_size *size);

/* Those that come with the type. */
struct accelerators policy_find_accelerators(const struct policy *policy, const char *machine_type);

/* Refuses a gang that would be scaled down, where the site forbids that. */
MUST_USE bool policy_check_size(const struct policy *policy, struct machine_size asked,
                                struct err *err);

/* What a gang counts as against a budget. */
struct machine_size policy_charge(const struct policy *policy, struct machine_size asked);

/* DIM_COUNT if the site has no accelerator of that name. */
enum dimension policy_dimension(const struct policy *policy, const char *accelerator);
/* That charge as the scheduler counts it, with `count` accelerators if the site has their kind. */
struct amount policy_amount(const struct policy *policy, struct machine_size asked,
                            const char *accelerator, int64_t count);

/* What a replica gets, when its whole gang has asked for `total`. */
struct machine_size policy_scale(const struct policy *policy, struct machine_size replica,
                                 struct machine_size total);
