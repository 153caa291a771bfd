/* record.h: a rollout as it is stored.
 *
 *     deploying -> examining -> shifting (each step) -> draining -> ended
 *
 * Examining needs labelled rows. Any phase may be left early, and the outcome is known from
 * draining on, in which the version that lost finishes its requests.
 *
 * Invariant: an endpoint has at most one rollout that has not ended.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/rollout/plan.h"
#include "platform/db/db.h"

#define ROLLOUTS_KEPT 100 /* for each endpoint */

enum rollout_phase {
    ROLLOUT_DEPLOYING,
    ROLLOUT_EXAMINING,
    ROLLOUT_SHIFTING,
    ROLLOUT_DRAINING,
    ROLLOUT_ENDED,
};

enum outcome {
    OUTCOME_NONE,
    OUTCOME_PROMOTED,
    OUTCOME_ROLLED_BACK,
    OUTCOME_FAILED,      /* the new version never served */
    OUTCOME_INTERRUPTED, /* by someone's change to the endpoint, which stands */
};

struct rollout_side {
    char id[24]; /* of the deployed model */
    char version[320];
    unsigned percent;
};

struct rollout {
    int64_t id, number;
    char endpoint[256], creator[256];
    int64_t create_time_us, end_time_us;
    struct rollout_side sides[SIDES];
    struct rollout_plan plan;

    enum rollout_phase phase;
    size_t step; /* from 1 once it is shifting */
    struct finding findings[CHECK_COUNT];
    enum outcome outcome;
    char reason[3072]; /* for the outcome; until then, what holds it up, or "" */
};

/* Gives it its id, number and time, and forgets the endpoint's oldest. `labelled` may be NULL. */
void rollout_insert(struct txn *t, struct rollout *r, const json_t *labelled);
void rollout_save(struct txn *t, const struct rollout *r);

bool rollout_find(struct txn *t, int64_t id, struct rollout *r); /* whether there is one */
/* A `number` of 0 means the latest. Fails with NOT_FOUND. */
MUST_USE bool rollout_find_on(struct txn *t, const char *endpoint, int64_t number,
                              struct rollout *r, struct err *err);

json_t *rollouts_under_way(struct txn *t); /* a new array of ids */
bool rollout_has_rows(struct txn *t, const struct rollout *r);
json_t *rollout_new_rows(struct txn *t, const struct rollout *r); /* or NULL */

json_t *rollout_describe(const struct rollout *r);
json_t *rollouts_describe(struct txn *t, const char *endpoint); /* a new array, newest first */
