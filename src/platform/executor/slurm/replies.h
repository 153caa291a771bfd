/* replies.h: what Slurm's commands print.
 *
 * Tables are asked for in formats of our own, made of fields that have not changed in a decade, and
 * never as JSON, whose schema changes with each release. A line that is not understood is passed
 * over, as sites' plugins add their own. All slices point into the text. */
#pragma once
#include <stdint.h>

#include "base/slice.h"

/* [DAYS-][HOURS:]MINUTES:SECONDS. Any word, such as UNLIMITED or NOT_SET, is infinite. */
double reply_seconds(struct slice text);

/* The reason is last, as an admin may write anything there. */
#define JOB_FORMAT "%A|%j|%u|%T|%L|%l|%r"

enum job_phase { JOB_GONE, JOB_PENDING, JOB_RUNNING, JOB_SUSPENDED };

struct job_line {
    struct slice id, name, user, reason;
    enum job_phase phase;
    double seconds_left, limit_seconds;
};

bool reply_job(struct slice line, struct job_line *job);

/* For `sinfo --Node`: a line for each node of each partition. */
#define NODE_FORMAT "%N|%P|%c|%m|%l|%L|%G"

struct node_line {
    struct slice name, partition, resources;
    bool is_default; /* the partition */
    unsigned cpus;
    uint64_t memory_bytes; /* 0 where Slurm does not count memory */
    double most_seconds, default_seconds;
};

bool reply_node(struct slice line, struct node_line *node);

/* Takes the next GPUs from a list like gpu:a100:4(S:0,1),shard:32. The type may be empty. */
bool reply_next_gpus(struct slice *resources, struct slice *type, unsigned *count);

/* In rising order of weight. */
enum trouble {
    TROUBLE_NONE,
    TROUBLE_OTHER,       /* an error that is none of these */
    TROUBLE_TASK,        /* one has died */
    TROUBLE_LAUNCH,      /* a node did not answer, or could not start a task */
    TROUBLE_REFUSED,     /* the request can never be met, or the program cannot be run */
    TROUBLE_FULL,        /* Slurm takes no more for now */
    TROUBLE_UNREACHABLE, /* slurmctld did not answer */
    TROUBLE_EVICTED,     /* cancelled, preempted or out of time */
    TROUBLE_NODE,        /* one has failed */
    TROUBLE_MEMORY,      /* a task was killed at its limit */
};

/* Each task of ours says this when it is ready to dial. Releases differ in what srun says. */
#define ARRIVAL_LINE "trainyard: arrived"

/* What a command has said on its standard error. */
struct story {
    bool has_queued;
    size_t arrivals;
    enum trouble trouble;    /* the weightiest */
    struct slice words;      /* Slurm's for it, or else the last line */
    int task;                /* the first that died, or -1 */
    struct slice last_words; /* of our own program */
};

struct story reply_story(struct slice text);
