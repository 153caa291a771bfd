/* Answers the questions that are put to studies. A chore reads a study, thinks in no transaction,
 * and then commits the answer with the end of its operation. */
#include "base/timestamp.h"
#include "platform/control/chores.h"
#include "platform/control/operation.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/limits.h"
#include "platform/control/tuning/offer.h"
#include "platform/control/tuning/trial.h"
#include "platform/control/tuning/vizier.h"
#include "platform/db/resources.h"

struct question {
    int64_t id; /* 0 if none waits */
    struct path operation;
    json_t *request;
    int64_t start_us;

    struct vizier_study study;
    json_t *trials;
    struct allowance allowed;
    json_t *trial, *curves; /* if it is whether that trial should stop */
};

static void question_fini(struct question *q)
{
    json_decref(q->request);
    vizier_study_fini(&q->study);
    json_decref(q->trials);
    json_decref(q->trial);
    json_decref(q->curves);
}

static bool load_first(struct txn *t, const char *study, struct question *q, struct err *err)
{
    struct cursor c = sql_query(
        t, "SELECT id, operation, request FROM study_questions WHERE study = ? ORDER BY id LIMIT 1",
        sql_text(study));
    if (!cursor_next(&c))
        return true;
    *q = (struct question){cursor_int(&c, 0), path_format("%s", cursor_text(&c, 1)),
                           cursor_new_json(&c, 2), timestamp_now()};
    if (operation_is_cancelling(t, q->operation.text))
        return err_set(err, ERR_CANCELLED, "the operation was cancelled");
    if (!vizier_study_load(t, study, &q->study, err))
        return false;
    q->trials = vizier_trials(t, &q->study);
    q->allowed = limits_judge(&q->study.spec, q->study.resource, q->trials, q->start_us);
    const char *trial = json_get_string(q->request, "trialName");
    if (*trial && q->study.spec.stopping_rule != STOPS_NEVER)
        q->curves = vizier_finished_curves(t, &q->study);
    return !*trial || (q->trial = resource_get(t, trial, err));
}

static void forget(struct txn *t, const struct question *q)
{
    sql_run(t, "DELETE FROM study_questions WHERE id = ?", sql_int(q->id));
}

/* Takes `response`, which is NULL if the work failed, and ends the transaction. */
static bool answer(struct txn *t, const struct question *q, json_t *response, struct err *err)
{
    forget(t, q);
    return db_end(t, response && operation_succeed(t, q->operation.text, response, err), err);
}

static bool answer_stop(struct db *db, const struct question *q, struct err *err)
{
    bool lags =
        q->allowed.stops_running ||
        advice_should_stop(&q->study.spec, json_object_get(q->trial, "measurements"), q->curves);
    struct txn *t = db_begin_write(db);
    json_t *trial = resource_get(t, json_get_string(q->trial, "name"), err);
    bool ok = trial != NULL;
    if (ok && lags && trial_is(trial, "ACTIVE")) {
        trial_set_state(trial, "STOPPING");
        ok = resource_update(t, trial, err);
    }
    bool should_stop = trial_is(trial, "STOPPING") || trial_has_ended(trial);
    json_decref(trial);
    return answer(
        t, q, ok ? json_pack("{so*}", "shouldStop", should_stop ? json_true() : NULL) : NULL, err);
}

/* Returns the trial as the client is to see it. Fails with ABORTED if a client has changed it since
 * the offer was made. */
static json_t *hand_over(struct txn *t, const struct question *q, const json_t *offered,
                         struct err *err)
{
    const char *name = json_get_string(offered, "name");
    json_t *trial = *name ? resource_get(t, name, err) : json_object();
    bool ok = (trial && trial_is(trial, json_get_string(offered, "state"))) ||
              err_set(err, ERR_ABORTED, "%s has changed", name);
    if (ok && (!*name || trial_is(trial, "REQUESTED"))) {
        trial_set_state(trial, "ACTIVE");
        json_object_set(trial, "parameters", json_object_get(offered, "parameters"));
        json_object_set(trial, "clientId", json_object_get(q->request, "clientId"));
        json_object_set_new(trial, "startTime",
                            json_string(timestamp_format(timestamp_now()).text));
        ok = *name ? resource_update(t, trial, err) : vizier_trial_insert(t, &q->study, trial, err);
    }
    json_object_del(trial, "createTime");
    json_object_del(trial, "updateTime");
    if (ok)
        return trial;
    json_decref(trial);
    return NULL;
}

static json_t *carry_out(struct txn *t, const struct question *q, const struct offer *offer,
                         struct err *err)
{
    json_t *study = resource_get(t, q->study.name, err), *trials = json_array();
    bool ok = study != NULL;
    for (size_t i = 0; ok && i < json_array_size(offer->trials); i++)
        ok = json_array_append_new(trials,
                                   hand_over(t, q, json_array_get(offer->trials, i), err)) == 0;
    if (ok && offer->is_exhausted) {
        json_object_set_new(study, "state", json_string("COMPLETED"));
        ok = resource_update(t, study, err);
    }
    json_t *response =
        ok ? json_pack("{sO* sO ss ss}", "trials", json_array_size(trials) ? trials : NULL,
                       "studyState", json_object_get(study, "state"), "startTime",
                       timestamp_format(q->start_us).text, "endTime",
                       timestamp_format(timestamp_now()).text)
           : NULL;
    json_decref(trials);
    json_decref(study);
    return response;
}

static bool answer_suggest(struct db *db, const struct question *q, struct err *err)
{
    bool is_active = strcmp(json_get_string(q->study.resource, "state"), "ACTIVE") == 0;
    struct offer offer;
    bool ok = offer_make(&q->study.spec, q->trials, q->request, is_active ? q->allowed.room : 0,
                         &offer, err);
    if (ok) {
        struct txn *t = db_begin_write(db);
        ok = answer(t, q, carry_out(t, q, &offer, err), err);
    }
    json_decref(offer.trials);
    return ok;
}

static bool give_up(struct db *db, const struct question *q, struct err *err)
{
    const struct err cause = *err;
    struct txn *t = db_begin_write(db);
    forget(t, q);
    return db_end(t, operation_fail(t, q->operation.text, cause.code, cause.message, err), err);
}

/* The control loop starts it again for as long as questions wait. */
static bool answer_first(const struct yard *yard, const char *study, const atomic_bool *is_stopping,
                         struct err *err)
{
    struct db *db = yard->site.db;
    struct question q = {0};
    struct txn *t = db_begin_read(db);
    bool ok = db_end(t, load_first(t, study, &q, err), err) &&
              (!q.id || (q.trial ? answer_stop : answer_suggest)(db, &q, err));
    if (!ok && err->code != ERR_RESOURCE_EXHAUSTED && err->code != ERR_INTERNAL)
        ok = err->code == ERR_ABORTED || give_up(db, &q, err);
    question_fini(&q);
    return ok;
}

static bool step(const struct yard *yard, void *state, double *due, struct err *err)
{
    struct txn *t = db_begin_read(yard->site.db);
    struct cursor c =
        sql_query(t, "SELECT study FROM study_questions GROUP BY study ORDER BY min(id)");
    while (cursor_next(&c))
        chores_start(yard->chores, answer_first, cursor_text(&c, 0));
    return db_end(t, true, err);
}

const struct reconciler vizier_reconciler = {"the questions of studies", step};
