/* record.h: how far a HyperparameterTuningJob has come, as it is stored until the job ends.
 *
 *     it starts trials --(a verdict)--> it waits for those under way --> ended
 *
 * Invariants:
 *  1. A trial and its CustomJob are stored in one transaction, so no trial is started twice.
 *  2. The resource holds every trial, in order of id from 1. Their measurements lie beside it.
 *  3. A tuning job ends only when no trial of its own is under way.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/tuning/study.h"
#include "platform/control/workload.h"

struct tuning {
    json_t *resource;
    json_t *trials; /* in the resource */
    const char *name;
    struct study study;
    struct workload authority; /* what workload_authorise gave */
    int64_t due_us;            /* when it must be looked at, even if no trial has news */
    char verdict[4096];        /* why it starts no more trials; or "" */
    enum err_code code;        /* with which it is to end; 0 for a success */
};

/* Fails with NOT_FOUND if the job has ended. Finish it in either case. */
MUST_USE bool tuning_load(struct txn *t, const char *name, struct tuning *u, struct err *err);
void tuning_fini(struct tuning *u);

void tuning_insert(struct txn *t, const json_t *resource, const struct study *study,
                   const struct workload *authority);
/* Stores it, and the resource. Once that has an "endTime", only the resource is left. */
MUST_USE bool tuning_save(struct txn *t, struct tuning *u, struct err *err);

/* The first verdict stands, except that a failure or a cancel replaces a success. */
PRINTF_LIKE(3) void tuning_close(struct tuning *u, enum err_code code, const char *format, ...);

/* Adds a line to the tuning job's own log. */
PRINTF_LIKE(4)
void tuning_say(struct txn *t, const struct tuning *u, enum severity severity, const char *format,
                ...);
