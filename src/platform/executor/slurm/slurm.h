/* slurm.h: Slurm as a kind of cluster (remote/cluster.h), and what its parts share.
 *
 *     sruns.c --> trainyard-runner attend --> srun ··> trainyard slurm-task --> trainyard outpost
 *     leases.c --> sbatch, for an allocation that sleeps; a pool's gangs are steps in it
 *
 * Invariants:
 *  1. A request is on disk before Slurm hears of it, so a restart finds all that was asked for.
 *  2. Each srun has a claim (runner/claim.h), and is started again only once it has ended with no
 *     task begun, and squeue has no job of its name.
 *  3. How an srun fares is read from its claim and its output. slurmctld is asked only why jobs
 *     wait and how long they have left, about all at once, and at most every `poll_seconds` unless
 *     there is a new one in the queue. */
#pragma once
#include "platform/executor/slurm/sinfo.h"
#include "platform/executor/slurm/squeue.h"

struct slurm {
    struct cluster cluster; /* first */
    struct arena arena;
    struct cluster_setup setup;
    struct slurm_config config;
    struct sinfo inventory;
    struct squeue listing;
    bool has_news; /* the listing lacks something that has happened */

    json_t *gangs; /* from an id to its record; see sruns.c */
    json_t *holds; /* an array of records; see leases.c */
    /* These are in memory alone. */
    json_t *tickets;  /* from a gang's id */
    json_t *marks;    /* from a name to when something was last done about it, by clock_seconds */
    json_t *growing;  /* has the ids of the pools that may outgrow what they hold */
    json_t *refusals; /* from a kind of held allocation to why sbatch would not take it */
};

extern const struct cluster_kind slurm_cluster;

/* Asks squeue if that is due. Fails with UNAVAILABLE until it is next answered. */
MUST_USE bool slurm_refresh(struct slurm *s, struct err *err);
/* Asks sinfo if that is due, and fails only if it has never answered. */
MUST_USE bool slurm_take_stock(struct slurm *s, struct err *err);
/* scancel is silent if it finds nothing, so call this until squeue lacks the job. */
MUST_USE bool slurm_cancel(struct slurm *s, const char *name, const char *unix_user,
                           struct err *err);

/* Seconds since `slurm_mark` was called with that name, or infinity. */
double slurm_since(const struct slurm *s, const char *name);
void slurm_mark(struct slurm *s, const char *name);
bool slurm_has_cancelled(const struct slurm *s, const char *name);
void slurm_forget(struct slurm *s, const char *name);

/* Whether a job is within that many seconds of its time limit, and in the second half of it. */
bool slurm_nears_limit(const struct job_line *job, double seconds);

PRINTF_LIKE(3)
void sighting_set(struct sighting *s, enum cluster_state state, const char *format, ...);
void sighting_set_queued(struct sighting *s, const struct job_line *job);
