/* step.h: one attempt at one leaf task of a KFP pipeline: a container or an importer.
 *
 *     preparing ---> running ---> collecting ---> succeeded or failed
 *        |  `---------------------------------->  cached, or an importer's success
 *     (a chore hashes    (a CustomJob)   (a chore reads its outputs)
 *      its inputs)
 *
 * The engine above decides which tasks run, and with what. A step then moves by itself, and leaves
 * news whenever its state changes.
 *
 * Invariants:
 *  1. The transaction that submits a step's job records it, so none is submitted twice.
 *  2. The transaction that ends a step stores its outputs, its metadata and its cache entry.
 *  3. A step ends only when no job of its own is under way.
 *
 * Threads: any, inside a transaction. Call control_wake after committing a start or a cancel. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

/* On a run that a Schedule began: its tick, in seconds since 1970. */
#define SCHEDULE_TIME_LABEL "trainyard-schedule-time"

/* What all the steps of a run share. */
struct step_run {
    const json_t *job;                /* the PipelineJob, with its name, labels and createTime */
    const char *pipeline;             /* the IR's pipelineInfo.name */
    const char *root;                 /* gs://BUCKET/FOLDER, beneath which outputs go */
    const struct workload *authority; /* what workload_authorise gave */
};

/* An artifact is Google's message: {name, displayName, uri, schemaTitle, schemaVersion, metadata}.
 * Inputs and outputs alike are {"parameters": {NAME: value}, "artifacts": {NAME: [artifact]}}. */
struct step_wish {
    const char *key;         /* unique in the run and the same in each run, as "loop/3/train" */
    int attempt;             /* from 0 */
    const char *name;        /* the task's, as "train" */
    int64_t task_id;         /* its PipelineTaskDetail's */
    const json_t *component; /* the IR's ComponentSpec */
    const json_t *executor;  /* its ExecutorSpec: {"container": ...} or {"importer": ...} */
    const json_t *inputs;    /* the component's defaults fill in what is absent */
    bool uses_cache;
    const char *cache_key; /* the task's own addition to what the cache compares; may be NULL */
};

enum step_state {
    STEP_PENDING, /* also while its job is queued */
    STEP_RUNNING,
    STEP_SUCCEEDED, /* from here on it has ended */
    STEP_CACHED,    /* a success too; Google's state for it is SKIPPED */
    STEP_FAILED,
    STEP_CANCELLED,
};

struct step_status {
    enum step_state state;
    const char *key;
    int attempt;
    const json_t *error;   /* {code, message}, if it failed or was cancelled */
    const json_t *outputs; /* once it has succeeded or is cached */
    /* Of PipelineTaskDetail, those that there are so far: startTime, endTime, error, execution,
     * inputs, outputs and executorDetail. */
    const json_t *detail;
    /* {"isHit": true, "sourceRun": NAME} or {"isHit": false, "reason": CLAUSE}, once it is known.
     */
    const json_t *cache;
    json_t *storage; /* of all these */
};

/* It stands before the engine's in the table, which so hears of a change in the same pass. */
extern const struct reconciler step_reconciler;

/* For a run's creation: refuses a leaf that could never run, such as one with a placeholder that
 * names no input. The caller adds the task's name. */
MUST_USE bool step_check(const json_t *component, const json_t *executor, struct err *err);

/* Returns the step's id, which is the same whenever a key and attempt of a run are repeated. It
 * fails no transaction: a step that cannot start ends as failed, and leaves news as any other. */
int64_t step_start(const struct yard *yard, struct txn *t, const struct step_run *run,
                   const struct step_wish *wish);
/* May be repeated. It does nothing to one that has ended. */
MUST_USE bool step_cancel(struct txn *t, int64_t id, struct err *err);

/* Fails with NOT_FOUND. Finish the status in either case. */
MUST_USE bool step_read(struct txn *t, int64_t id, struct step_status *status, struct err *err);
void step_status_fini(struct step_status *status);

/* A new array with the name of each run that has news. It costs one look at an index. */
json_t *steps_runs_with_news(struct txn *t);
/* The id of a step of that run whose state has changed since it was last taken, or 0. */
int64_t steps_take_news(struct txn *t, const char *run);

/* For a run that is deleted, whose steps have ended. Its metadata and cache entries stay. */
void steps_forget(struct txn *t, const char *run);

/* Records a new run's contexts, before any step starts. Returns a new object with the fields
 * pipelineContext and pipelineRunContext of PipelineJobDetail. `parameters` are the run's. */
MUST_USE json_t *steps_record_run(struct txn *t, const struct step_run *run,
                                  const json_t *parameters, struct err *err);
/* Records its end, which is STEP_SUCCEEDED, STEP_FAILED or STEP_CANCELLED. `outputs` are the
 * pipeline's own, and may be NULL. */
MUST_USE bool steps_record_run_end(struct txn *t, const char *run, enum step_state state,
                                   const json_t *outputs, struct err *err);
