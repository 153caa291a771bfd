/* vizier.h: studies whose trials the client runs by itself, and the changes that it may make.
 *
 * A trial is a resource below its study. What needs the search is in question.h.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/tuning/study.h"
#include "platform/db/db.h"

#define VIZIER_MAX_TRIALS 20000
#define VIZIER_MAX_MEASUREMENTS 5000 /* of a trial */
#define VIZIER_MAX_SUGGESTIONS 256   /* in a request */

extern const struct reconciler vizier_reconciler;

struct vizier_study {
    json_t *resource;
    const char *name;
    struct study spec;
    int64_t last_trial; /* the id that was last given */
};

/* `name` is the study's, or that of one of its trials. Finish it in either case. */
MUST_USE bool vizier_study_load(struct txn *t, const char *name, struct vizier_study *s,
                                struct err *err);
void vizier_study_fini(struct vizier_study *s);
int64_t vizier_last_trial(struct txn *t, const char *study);

/* A new array of its trials, oldest first, without their "measurements". */
json_t *vizier_trials(struct txn *t, const struct vizier_study *s);
/* A new array with the measurements of each of its latest trials that succeeded. */
json_t *vizier_finished_curves(struct txn *t, const struct vizier_study *s);

/* Gives a trial its name, its id and its start, and stores it. */
MUST_USE bool vizier_trial_insert(struct txn *t, const struct vizier_study *s, json_t *trial,
                                  struct err *err);

/* Each changes a trial as the request of that name asks, and the caller stores it. */
typedef bool trial_change(const struct study *s, json_t *trial, const json_t *request,
                          struct err *err);
trial_change vizier_add_measurement, vizier_complete_trial, vizier_stop_trial;
/* Checks one that a client has made, and settles its state. */
MUST_USE bool vizier_accept_trial(const struct study *s, json_t *trial, struct err *err);

MUST_USE bool vizier_check_suggest(const struct study *s, const json_t *request, struct err *err);
