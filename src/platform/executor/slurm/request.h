/* request.h: the options that srun and sbatch are given. */
#pragma once
#include "platform/executor/slurm/slurm.h"
#include "runner/words.h"

/* Some posts that are alike, and so can be tasks of one job or step. */
struct part {
    struct post post;
    const struct machine_rule *rule;
    json_t *posts;      /* an array of their numbers, which the list owns */
    const char *holder; /* the name of the held allocation that they are to run in, or NULL */
};

struct parts {
    struct part *items;
    size_t count;
};

/* Slurm hands out whole CPUs. */
unsigned request_cpus(const struct post *post);

/* Adds a post to the part that it is like. Fails with FAILED_PRECONDITION if no rule is for it. */
MUST_USE bool parts_add(struct parts *parts, const struct slurm_config *config,
                        const struct post *post, size_t number, bool is_spot, const char *holder,
                        struct err *err);
/* All of an order's. Call parts_fini even if it fails. */
MUST_USE bool parts_of_order(struct parts *parts, const struct slurm_config *config,
                             const struct cluster_order *order, struct err *err);
/* Makes them one, of the largest size. Fails if they want unlike accelerators. */
MUST_USE bool parts_merge(struct parts *parts, struct err *err);
void parts_fini(struct parts *parts);

struct request {
    const struct slurm *slurm;
    struct arena *arena;
    struct words words;
};

/* What each task gets. */
void request_size(struct request *r, const struct post *post, const struct machine_rule *rule);
/* Where an allocation is to be, and who pays. */
void request_terms(struct request *r, const struct machine_rule *rule,
                   const struct cluster_order *order);
void request_time(struct request *r, const struct machine_rule *rule,
                  const struct cluster_order *order);
/* srun's last options, and then its command. `posts` lists those of all the srun's tasks. */
void request_tasks(struct request *r, const struct part *part, const char *posts);
