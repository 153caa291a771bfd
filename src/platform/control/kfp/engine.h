/* engine.h: moves a run's tasks on, by the rules of its spec.
 *
 * It looks only at tasks that are due. One becomes due when its last blocker ends, when its last
 * child ends, when its step has news, when its turn comes or when its backoff is over. So a run
 * costs time in proportion to its tasks.
 *
 * Invariants:
 *  1. A task ends, stores its outputs and frees those that wait for it in one transaction.
 *  2. A task ends only after all its children, so a run ends with nothing of it under way.
 *  3. While a ready step is not due, KFP_MAX_STEPS_AT_ONCE others are under way or due.
 *
 * Threads: the control loop, inside a transaction that writes. */
#pragma once
#include "platform/control/kfp/run.h"
#include "platform/control/kfp/task.h"

/* Of one run. Each pass of the queue reads every job that waits, so the rest wait here. */
#define KFP_MAX_STEPS_AT_ONCE 128

struct kfp_engine {
    const struct yard *yard;
    struct txn *t;
    const json_t *job; /* as it was when the run began */
    const struct kfp_spec *spec;
    struct kfp_run run;

    struct arena arena;
    bool has_ended;
};

/* Does a bounded share of what is due, and saves the run. Finish `arena` afterwards. */
MUST_USE bool kfp_engine_advance(struct kfp_engine *e, struct err *err);

/* The parts of that, for the rest of this folder. */

const struct kfp_plan *kfp_engine_plan(const struct kfp_engine *e, const struct kfp_task *task);

/* `cause` says why, and may be NULL for a success. */
void kfp_engine_end(struct kfp_engine *e, struct kfp_task *task, enum kfp_state state,
                    const struct err *cause);
/* Ends a task that must not start because the run is cancelled or halted, and says if it did. */
bool kfp_engine_bar(struct kfp_engine *e, struct kfp_task *task);

void kfp_branch_open(struct kfp_engine *e, struct kfp_task *task);  /* a DAG or a loop */
void kfp_branch_close(struct kfp_engine *e, struct kfp_task *task); /* its children have ended */
void kfp_branch_release(struct kfp_engine *e, const struct kfp_task *ended);

void kfp_leaf_launch(struct kfp_engine *e, struct kfp_task *task);
MUST_USE bool kfp_leaf_follow(struct kfp_engine *e, struct kfp_task *task, struct err *err);
