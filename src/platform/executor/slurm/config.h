/* config.h: `executor.slurm`, and the terms on which it has a post run. docs/slurm.md lists it.
 *
 * Whatever reaches Slurm's options is written there. A user's name, a project and a machine type
 * only choose among its entries. It never changes, so any thread may read it. */
#pragma once
#include "base/arena.h"
#include "platform/executor/remote/cluster.h"

/* An entry of `machines`, with the section's own members beneath it. Any may be NULL or 0. */
struct machine_rule {
    const char *machine_type, *accelerator; /* what it is for; the former is a pattern */
    bool spot;

    const char *partition, *gpu, *account, *qos, *constraint;
    uint64_t time_limit_minutes;
    json_t *modules, *mounts, *writable_mounts, *options;
};

struct slurm_config {
    struct machine_rule *rules; /* the last is the section's own, for all without accelerators */
    size_t rule_count;
    json_t *users, *projects;
    const char *unlisted_users;
    const char *commands, *program;
    bool allow_root, heterogeneous;
    double poll_seconds, margin_seconds, renew_seconds;
};

/* It points into the section and the arena. Fails with INVALID_ARGUMENT. */
MUST_USE bool slurm_config_read(struct arena *arena, const json_t *section,
                                struct slurm_config *config, struct err *err);

/* Fails with FAILED_PRECONDITION for an accelerator that no rule names. */
const struct machine_rule *slurm_rule_for(const struct slurm_config *config,
                                          const struct post *post, bool is_spot, struct err *err);

/* NULL leaves the choice to Slurm. */
const char *slurm_account_for(const struct slurm_config *config, const struct machine_rule *rule,
                              const struct cluster_order *order);

/* The name of the Unix user that a user's jobs run as. Fails with FAILED_PRECONDITION. */
const char *slurm_unix_user_for(struct arena *arena, const struct slurm_config *config,
                                const char *user, struct err *err);
