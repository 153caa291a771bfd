/* progress.h: how far a training pipeline has come, as it is stored until the pipeline ends.
 *
 *     job 1 --> ... --> job N --> the model is copied and registered --> ended
 *
 * Invariants:
 *  1. The transaction that sees a job succeed submits the next, so none is submitted twice.
 *  2. The transaction that adds the model's version ends the pipeline, so it adds exactly one.
 *  3. A pipeline ends only when no job of its own is under way.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/workload.h"
#include "platform/registry/registry.h"

struct pipeline_progress {
    json_t *pipeline; /* the resource */
    json_t *plan;
    struct workload authority; /* what workload_authorise gave */
    size_t jobs_begun;
    char job[256], job_state[32];
    bool is_cancelled;
};

/* Fails with NOT_FOUND if the pipeline has ended. Finish it in either case. */
MUST_USE bool pipeline_load(struct txn *t, const char *name, struct pipeline_progress *p,
                            struct err *err);
void pipeline_fini(struct pipeline_progress *p);

/* Stores it, and the resource. */
MUST_USE bool pipeline_save(struct txn *t, const struct pipeline_progress *p, struct err *err);

void pipeline_set_state(json_t *pipeline, const char *state); /* such as "RUNNING" */

/* `code` is 0 for a success. It stores the resource. */
MUST_USE bool pipeline_end(struct txn *t, struct pipeline_progress *p, enum err_code code,
                           const char *message, struct err *err);

/* Ends the pipeline with `err`, in a transaction of its own, unless it has ended. */
MUST_USE bool pipeline_give_up(struct db *db, const char *name, struct err *err);

struct path pipeline_location(const char *name); /* projects/123/locations/L */

/* The version that its plan asks for, which points into `p` and `location`. */
struct new_version pipeline_version(const struct pipeline_progress *p, const struct path *location);
