/* run.h: what is stored of a PipelineJob's run, beside its document and its tasks (task.h).
 *
 * The document changes only when the run starts, is cancelled and ends, so a step costs the same
 * however large the pipeline is.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/step/step.h"

struct kfp_run {
    int64_t id;
    char name[320];
    struct workload authority;
    bool is_cancelled;
    bool is_halted; /* it fails fast, and a task has failed */
    int64_t task_count, steps_under_way;
};

void kfp_run_insert(struct txn *t, struct kfp_run *run); /* sets its id */
/* Fails with NOT_FOUND. */
MUST_USE bool kfp_run_load(struct txn *t, const char *name, struct kfp_run *run, struct err *err);
void kfp_run_save(struct txn *t, const struct kfp_run *run);

const char *kfp_run_root(const json_t *job); /* the folder for its outputs, or "" */
struct step_run kfp_run_for_steps(const struct kfp_run *run, const json_t *job); /* it borrows */

/* Sets the document's state, such as "RUNNING", and unless `stamp` is NULL that field to now. */
void kfp_run_show(json_t *job, const char *state, const char *stamp);
