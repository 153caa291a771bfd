#include "platform/control/tuning/question.h"

#include "base/timestamp.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/trial.h"
#include "platform/db/resources.h"

#define QUICK_TRIALS 150
#define QUICK_WORK 4000 /* trials, times parameters, times suggestions */

void question_fini(struct question *q)
{
    json_decref(q->request);
    vizier_study_fini(&q->study);
    json_decref(q->trials);
    json_decref(q->trial);
    json_decref(q->curves);
    json_decref(q->offer.trials);
}

bool question_begin(struct txn *t, const char *name, json_t *request, struct question *q,
                    struct err *err)
{
    *q = (struct question){request, timestamp_now()};
    const char *trial = json_get_string(request, "trialName");
    if (!vizier_study_load(t, name, &q->study, err))
        return false;
    return *trial ? (q->trial = resource_get(t, trial, err)) != NULL
                  : vizier_check_suggest(&q->study.spec, request, err);
}

bool question_is_quick(struct txn *t, const struct question *q)
{
    struct cursor waiting =
        sql_query(t, "SELECT 1 FROM study_questions WHERE study = ?", sql_text(q->study.name));
    size_t wanted = json_get_count(q->request, "suggestionCount");
    size_t trials = (size_t)q->study.last_trial + wanted;
    return !cursor_next(&waiting) && trials <= QUICK_TRIALS &&
           trials * q->study.spec.search.space.count * wanted <= QUICK_WORK;
}

bool question_load(struct txn *t, struct question *q, struct err *err)
{
    q->trials = vizier_trials(t, &q->study);
    q->allowed = limits_judge(&q->study.spec, q->study.resource, q->trials, q->start_us);
    if (q->trial && q->study.spec.stopping_rule != STOPS_NEVER)
        q->curves = vizier_finished_curves(t, &q->study);
    return db_check(t, err);
}

bool question_think(struct question *q, struct err *err)
{
    const struct study *s = &q->study.spec;
    if (q->trial) {
        q->lags = q->allowed.stops_running ||
                  advice_should_stop(s, json_object_get(q->trial, "measurements"), q->curves);
        return true;
    }
    bool is_active = strcmp(json_get_string(q->study.resource, "state"), "ACTIVE") == 0;
    return offer_make(s, q->trials, q->request, is_active ? q->allowed.room : 0, &q->offer, err);
}

static json_t *answer_stop(struct txn *t, const struct question *q, struct err *err)
{
    json_t *trial = resource_get(t, json_get_string(q->trial, "name"), err);
    bool ok = trial != NULL;
    if (ok && q->lags && trial_is(trial, "ACTIVE")) {
        trial_set_state(trial, "STOPPING");
        ok = resource_update(t, trial, err);
    }
    bool should_stop = trial_is(trial, "STOPPING") || trial_has_ended(trial);
    json_decref(trial);
    return ok ? json_pack("{so*}", "shouldStop", should_stop ? json_true() : NULL) : NULL;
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

static json_t *answer_suggest(struct txn *t, const struct question *q, struct err *err)
{
    json_t *study = resource_get(t, q->study.name, err), *trials = json_array();
    bool ok = study && (vizier_last_trial(t, q->study.name) == q->study.last_trial ||
                        err_set(err, ERR_ABORTED, "the study has new trials"));
    for (size_t i = 0; ok && i < json_array_size(q->offer.trials); i++) {
        json_t *trial = hand_over(t, q, json_array_get(q->offer.trials, i), err);
        ok = trial && json_array_append_new(trials, trial) == 0;
    }
    if (ok && q->offer.is_exhausted) {
        json_object_set_new(study, "state", json_string("COMPLETED"));
        ok = resource_update(t, study, err);
    }
    json_t *response = NULL;
    if (ok)
        response = json_pack("{sO* sO ss ss}", "trials", json_array_size(trials) ? trials : NULL,
                             "studyState", json_object_get(study, "state"), "startTime",
                             timestamp_format(q->start_us).text, "endTime",
                             timestamp_format(timestamp_now()).text);
    json_decref(trials);
    json_decref(study);
    return response;
}

json_t *question_answer(struct txn *t, const struct question *q, struct err *err)
{
    return q->trial ? answer_stop(t, q, err) : answer_suggest(t, q, err);
}

void question_defer(struct txn *t, const struct question *q, const char *operation)
{
    sql_run(t, "INSERT INTO study_questions VALUES (NULL, ?, ?, ?)", sql_text(q->study.name),
            sql_text(operation), sql_json(q->request));
}
