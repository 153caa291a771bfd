/* squeue.h: what squeue last said of our jobs. One call asks about them all.
 *
 * A job of ours is known by its name and its Unix user together, both of which are on disk before
 * it is submitted. Anyone can give a job any name, but not as that user. */
#pragma once
#include "base/strset.h"
#include "platform/executor/slurm/config.h"
#include "platform/executor/slurm/replies.h"

/* A zeroed one is empty, and out of date. */
struct squeue {
    struct arena arena;
    struct job_line *jobs;
    size_t count;
    struct strset asked; /* the names */
    double time;         /* by clock_seconds: when the last call ended */
    double answer_time;  /* when the last that was answered began */
    struct err failure;  /* of the last call; its code is 0 if there was none */
};

void squeue_fini(struct squeue *listing);

/* `wanted` is an object from each job's name to its Unix user. A failure keeps the old lines. */
void squeue_ask(struct squeue *listing, const struct slurm_config *config, json_t *wanted);

/* Takes a job for one that waits, until the next call tells. */
void squeue_doubt(struct squeue *listing, const char *name);

bool squeue_covers(const struct squeue *listing, const char *name);

/* With the time that is left by now. The parts of a heterogeneous job count as one. */
struct job_line squeue_find(const struct squeue *listing, const char *name);
