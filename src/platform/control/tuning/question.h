/* question.h: a request to a study that needs the search: a SuggestTrialsRequest, or one with the
 * stored "trialName" of a trial that may have to stop.
 *
 *     load (a read) --> think (in no transaction) --> answer (a write)
 *
 * The answer is refused if the study has moved on meanwhile, so no two clients get the same point.
 * Threads: any but the control loop. */
#pragma once
#include "platform/control/tuning/limits.h"
#include "platform/control/tuning/offer.h"
#include "platform/control/tuning/vizier.h"

/* Start from zeros. */
struct question {
    json_t *request;
    int64_t start_us;
    struct vizier_study study;
    json_t *trials, *trial, *curves; /* the last two if it is about stopping */
    struct allowance allowed;

    struct offer offer;
    bool lags;
};

void question_fini(struct question *q);

/* Takes `request`, and reads only the study. `name` is that of the study, or of one of its trials.
 */
MUST_USE bool question_begin(struct txn *t, const char *name, json_t *request, struct question *q,
                             struct err *err);
/* Whether none waits before it, and thinking will take only milliseconds. */
bool question_is_quick(struct txn *t, const struct question *q);
MUST_USE bool question_load(struct txn *t, struct question *q, struct err *err);
MUST_USE bool question_think(struct question *q, struct err *err);
/* A new response. Fails with ABORTED if it must be thought over again. */
MUST_USE json_t *question_answer(struct txn *t, const struct question *q, struct err *err);

/* Stores it for a chore, which ends the operation. Call control_wake after the commit. */
void question_defer(struct txn *t, const struct question *q, const char *operation);
