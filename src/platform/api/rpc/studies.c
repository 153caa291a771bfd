/* Vizier's studies and their trials, as the API has them. See control/tuning/vizier.h. */
#include "base/text.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/operations.h"
#include "platform/api/rpc/paging.h"
#include "platform/control/operation.h"
#include "platform/control/tuning/advice.h"
#include "platform/control/tuning/question.h"
#include "platform/db/resources.h"

/* A new copy of the study that has the display name, or NULL. `place` is the name of a location, or
 * of another study in it. */
static json_t *find_study(const struct call *call, struct txn *t, const char *place,
                          const char *display_name)
{
    const char *end = strstr(place, "/studies/");
    struct cursor c =
        sql_query(t,
                  "SELECT document FROM listings JOIN resources USING (create_time) "
                  "WHERE collection = (SELECT id FROM collections "
                  "WHERE path = printf('projects/%d/locations/-/studies', ?)) "
                  "AND display_name = ? AND instr(name, ? || '/') = 1 AND name != ?",
                  sql_int(call->project.number), sql_text(display_name),
                  sql_slice(end ? slice_between(place, end) : slice_of(place)), sql_text(place));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}

static bool check_study(json_t *study, struct err *err)
{
    return study_check(study, err);
}

static bool admit_study(const struct rpc *rpc, struct txn *t, json_t *study, struct err *err)
{
    const char *display_name = json_get_string(study, "displayName");
    json_t *other = find_study(rpc->call, t, json_get_string(study, "name"), display_name);
    bool is_first = other == NULL;
    json_decref(other);
    json_object_set_new(study, "state", json_string("ACTIVE"));
    return is_first || err_set(err, ERR_ALREADY_EXISTS, "a study called \"%s\" already exists",
                               text_shown(slice_of(display_name)).text);
}

static json_t *lookup_study(struct rpc *rpc, struct err *err)
{
    struct name location;
    if (!kind_allow_parent(rpc, ONE_REGION, &location, err))
        return NULL;
    const char *display_name = rpc_string(rpc, "displayName");
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *study = find_study(rpc->call, t, location.text, display_name);
    if (!study)
        err_format(err, ERR_NOT_FOUND, "%s has no study called \"%s\"", location.text,
                   text_shown(slice_of(display_name)).text);
    return kind_present(rpc, own_end_read(t, study, err), err);
}

static json_t *create_trial(struct rpc *rpc, struct err *err)
{
    struct name parent;
    if (!kind_allow_parent(rpc, ONE_REGION, &parent, err) ||
        !kind_judge(rpc->kind, rpc->resource, err))
        return NULL;
    struct vizier_study s;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    bool ok = vizier_study_load(t, parent.text, &s, err) &&
              vizier_accept_trial(&s.spec, rpc->resource, err) &&
              vizier_trial_insert(t, &s, rpc->resource, err);
    vizier_study_fini(&s);
    return kind_commit(rpc, t, ok ? kind_present(rpc, json_incref(rpc->resource), err) : NULL, err);
}

static json_t *list_trials(struct rpc *rpc, struct err *err)
{
    json_object_set_new(rpc->request, "orderBy", json_string("create_time"));
    return standard_list(rpc, err);
}

static json_t *change_trial(struct rpc *rpc, const char *field, trial_change *change,
                            struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, field), ONE_REGION, &name, err))
        return NULL;
    struct vizier_study s;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *trial =
        vizier_study_load(t, name.text, &s, err) ? resource_get(t, name.text, err) : NULL;
    bool ok = trial && change(&s.spec, trial, rpc->request, err) && resource_update(t, trial, err);
    json_t *shown = ok ? kind_present(rpc, json_incref(trial), err) : NULL;
    json_decref(trial);
    vizier_study_fini(&s);
    return kind_commit(rpc, t, shown, err);
}

static json_t *add_measurement(struct rpc *rpc, struct err *err)
{
    return change_trial(rpc, "trialName", vizier_add_measurement, err);
}

static json_t *complete_trial(struct rpc *rpc, struct err *err)
{
    return change_trial(rpc, "name", vizier_complete_trial, err);
}

static json_t *stop_trial(struct rpc *rpc, struct err *err)
{
    return change_trial(rpc, "name", vizier_stop_trial, err);
}

/* Stores an operation, which has ended with `response` or, if that is NULL, waits for a chore.
 * Takes `response`. */
static json_t *add_operation(const struct rpc *rpc, struct txn *t, const struct name *owner,
                             const struct question *q, json_t *response, struct err *err)
{
    json_t *begun = operation_add_pending(rpc, t, owner, err);
    const char *name = json_get_string(begun, "name");
    json_t *metadata = q->trial ? json_pack("{ss ss}", "study", q->study.name, "trial", owner->text)
                                : json_pack("{ss}", "clientId", rpc_string(rpc, "clientId"));
    if (!response)
        question_defer(t, q, name);
    bool ok = operation_add_metadata(t, name, metadata, err) && begun &&
              (!response || operation_succeed(t, name, json_incref(response), err));
    json_t *stored = ok ? resource_get(t, operation_stored_name(name).text, err) : NULL;
    json_t *operation = json_incref(json_object_get(stored, "operation"));
    json_decref(stored);
    json_decref(begun);
    json_decref(response);
    return operation;
}

static json_t *answer_now(const struct rpc *rpc, const struct name *owner, struct question *q,
                          struct err *err)
{
    if (!question_think(q, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    bool is_first = question_is_quick(t, q) || err_set(err, ERR_ABORTED, "others are waiting");
    json_t *response = is_first ? question_answer(t, q, err) : NULL;
    return kind_commit(rpc, t, response ? add_operation(rpc, t, owner, q, response, err) : NULL,
                       err);
}

static json_t *answer_later(const struct rpc *rpc, const struct name *owner,
                            const struct question *q, struct err *err)
{
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *operation = kind_commit(rpc, t, add_operation(rpc, t, owner, q, NULL, err), err);
    control_wake(rpc->call->platform->control);
    return operation;
}

/* Takes `request`. A quick answer that is overtaken by another is left to a chore after all. */
static json_t *ask(const struct rpc *rpc, const struct name *owner, json_t *request,
                   struct err *err)
{
    struct question q;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    bool ok = question_begin(t, owner->text, request, &q, err);
    bool is_quick = ok && question_is_quick(t, &q);
    ok = db_end(t, ok && (!is_quick || question_load(t, &q, err)), err);
    json_t *operation = ok && is_quick ? answer_now(rpc, owner, &q, err) : NULL;
    if (ok && !operation)
        operation = answer_later(rpc, owner, &q, err);
    question_fini(&q);
    return operation;
}

/* The SDK's Study.suggest() sends neither unless it is told to. */
static void ask_for_one(json_t *request)
{
    json_object_update_missing_new(
        request, json_pack("{si ss}", "suggestionCount", 1, "clientId", "default"));
}

static json_t *suggest_trials(struct rpc *rpc, struct err *err)
{
    struct name study;
    return kind_allow_parent(rpc, ONE_REGION, &study, err)
               ? ask(rpc, &study, json_incref(rpc->request), err)
               : NULL;
}

static json_t *check_stopping(struct rpc *rpc, struct err *err)
{
    struct name trial;
    return kind_allow(rpc, rpc_string(rpc, "trialName"), ONE_REGION, &trial, err)
               ? ask(rpc, &trial, json_pack("{ss}", "trialName", trial.text), err)
               : NULL;
}

/* Each comes with its measurements, for as long as the answer has room for them. */
static void restore_measurements(struct txn *t, json_t *trials)
{
    size_t bytes = json_dumpb(trials, NULL, 0, JSON_COMPACT);
    for (size_t i = 0; i < json_array_size(trials) && bytes < PAGE_MAX_BYTES; i++) {
        struct err impossible;
        json_t *whole =
            resource_get(t, json_get_string(json_array_get(trials, i), "name"), &impossible);
        bytes += json_dumpb(whole, NULL, 0, JSON_COMPACT);
        json_array_set_new(trials, i, whole);
    }
}

static json_t *list_optimal_trials(struct rpc *rpc, struct err *err)
{
    struct name study;
    if (!kind_allow_parent(rpc, ONE_REGION, &study, err))
        return NULL;
    struct vizier_study s;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    bool ok = vizier_study_load(t, study.text, &s, err);
    json_t *trials = ok ? vizier_trials(t, &s) : NULL, *optimal = advice_optimal(&s.spec, trials);
    restore_measurements(t, optimal);
    json_t *response =
        ok && kind_present_all(rpc, optimal, err)
            ? json_pack("{sO*}", "optimalTrials", json_array_size(optimal) ? optimal : NULL)
            : NULL;
    json_decref(optimal);
    json_decref(trials);
    vizier_study_fini(&s);
    return own_end_read(t, response, err);
}

static const struct field_rule study_rules[] = {
    {"displayName", HONOURED, "no two studies in a region may share one"},
    STUDY_SPEC_RULES,
    {NULL},
};

static const struct kind study_kind = {
    .collection = "studies",
    .type = VERTEX "Study",
    .rules = study_rules,
    .check = check_study,
    .admit = admit_study,
};

/* The descriptors call these output only, yet CreateTrial would be of no use without them. */
static const struct field_rule trial_rules[] = {
    {"state", VERBATIM},
    {"parameters", VERBATIM},
    {"finalMeasurement", VERBATIM},
    {"measurements", VERBATIM},
    {"clientId", VERBATIM},
    {"infeasibleReason", VERBATIM},
    {NULL},
};

static const struct kind trial_kind = {"trials", &study_kind, VERTEX "Trial", trial_rules};

static const struct field_rule request_rules[] = {
    {"name", HONOURED},
    {"parent", HONOURED},
    {"trialName", HONOURED},
    {"displayName", HONOURED},
    {"suggestionCount", HONOURED},
    {"clientId", HONOURED},
    {"contexts", VERBATIM},
    {"measurement", VERBATIM},
    {"finalMeasurement", VERBATIM},
    {"trialInfeasible", HONOURED},
    {"infeasibleReason", HONOURED},
    {NULL},
};

#define VIZIER VERTEX "VizierService/"
#define STUDIES "aiplatform.studies."
#define TRIALS "aiplatform.trials."

static const struct rpc_method study_methods[] = {
    {VIZIER "CreateStudy", STUDIES "create", standard_create, standard_rules},
    {VIZIER "GetStudy", STUDIES "get", standard_get, standard_rules},
    {VIZIER "ListStudies", STUDIES "list", standard_list, standard_rules},
    {VIZIER "LookupStudy", STUDIES "list", lookup_study, request_rules},
    {VIZIER "DeleteStudy", STUDIES "delete", standard_delete, standard_rules,
     "Its trials go with it."},
    {NULL},
};

static const struct rpc_method trial_methods[] = {
    {VIZIER "SuggestTrials", STUDIES "update", suggest_trials, request_rules,
     "A context's `description` is harmless, as a trial has no field for it. Without them, "
     "`suggestionCount` is 1 and `clientId` is `default`.",
     .add_defaults = ask_for_one},
    {VIZIER "CreateTrial", TRIALS "create", create_trial, standard_rules,
     "It takes `parameters`, `state`, `measurements`, `finalMeasurement`, `clientId` and "
     "`infeasibleReason`."},
    {VIZIER "GetTrial", TRIALS "get", standard_get, standard_rules},
    {VIZIER "ListTrials", TRIALS "list", list_trials, standard_rules, "Oldest first."},
    {VIZIER "AddTrialMeasurement", TRIALS "update", add_measurement, request_rules},
    {VIZIER "CompleteTrial", TRIALS "update", complete_trial, request_rules},
    {VIZIER "DeleteTrial", TRIALS "delete", standard_delete, standard_rules},
    {VIZIER "CheckTrialEarlyStoppingState", TRIALS "update", check_stopping, request_rules,
     "A trial that should stop becomes STOPPING."},
    {VIZIER "StopTrial", TRIALS "update", stop_trial, request_rules},
    {VIZIER "ListOptimalTrials", TRIALS "list", list_optimal_trials, request_rules},
    {NULL},
};

const struct rpc_service study_service = {"Vizier's studies", study_methods, &study_kind};
const struct rpc_service trial_service = {"Vizier's trials", trial_methods, &trial_kind};
