/* record.h: a step as it is stored.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/step/step.h"

#define STEP_CHORE_PREFIX "pipeline step "
#define STEP_CANCELLED_MESSAGE "The task was cancelled."

/* A trigger moves a step from working to collecting, as its job ends. */
enum step_phase { STEP_PREPARING, STEP_WORKING, STEP_COLLECTING, STEP_ENDED };

struct step {
    int64_t id;
    enum step_phase phase;
    bool is_cancelled;
    char job[256];  /* or "" */
    json_t *detail; /* see step_status */

    /* Until it has ended. The rest is read from this. */
    json_t *plan;
    struct workload authority;
    const char *run, *pipeline, *key, *name;
    const char *execution; /* its name in the metadata store, where it may not be yet */
    const char *folder;    /* the gs:// URI beneath which its outputs go */
    const json_t *component, *executor, *inputs;
    const json_t *facts;  /* for placeholders */
    const json_t *labels; /* the run's; may be NULL */
    bool uses_cache;
};

json_t *step_plan_new(const struct step_run *run, const struct step_wish *wish);
json_t *step_facts_new(const struct step_run *run, const struct step_wish *wish);

/* Whether there is one. Finish it in either case. */
bool step_load(struct txn *t, int64_t id, struct step *step);
void step_fini(struct step *step);

/* The same by a chore's key, in a transaction of its own. One that is gone counts as ended. */
MUST_USE bool step_load_for_chore(struct db *db, const char *key, struct step *step,
                                  struct err *err);
/* Whether it is still in the phase in which it was loaded. Renews `is_cancelled`. */
bool step_is_unmoved(struct txn *t, struct step *step);

/* The cache's: one of the two is NULL. */
void step_save_verdict(struct txn *t, const struct step *step, const char *source_run,
                       const char *miss);
/* Stores that it now waits for `step->job`, with its detail and its plan. */
void step_save_working(struct txn *t, const struct step *step);
/* `failure` is NULL for a success, and `outputs` otherwise. */
void step_save_end(struct txn *t, const struct step *step, enum step_state state,
                   const json_t *outputs, const struct err *failure);

enum step_state step_state_named(const char *word); /* as it is stored */
struct path step_location(const char *run); /* projects/123/locations/L, of any name in it */
