/* The routes of logged models, which MLflow 3 makes for each log_model. They are not the registry's
 * models: they are a name, some values and a folder of artifacts. */
#include "base/text.h"
#include "platform/api/mlflow/entities.h"
#include "platform/api/mlflow/request.h"

#define MAX_NAME_CHARACTERS 500
#define ID_FIELD                                                                                   \
    {                                                                                              \
        "model_id", WIRE_TEXT                                                                      \
    } /* repeats the path's */

static bool find(struct mlflow_request *r, struct tracked *model, struct err *err)
{
    return tracked_get(&r->tracker, TRACKED_MODEL, r->parts[0], model, err) &&
           (model->stage == TRACKED_ACTIVE || json_is_true(request_member(r, "allow_deleted")) ||
            err_set(err, ERR_NOT_FOUND, "the logged model %s has been deleted", model->uid));
}

static bool put_params(struct mlflow_request *r, const struct tracked *model, struct err *err)
{
    size_t i;
    json_t *pair;
    json_array_foreach(request_member(r, "params"), i, pair)
        if (!tracked_put_param(&r->tracker, model, json_get_string(pair, "key"),
                               json_get_string(pair, "value"), err))
            return false;
    return true;
}

static bool answer_with(struct mlflow_request *r, const struct tracked *model)
{
    answer_add(r, "model", entity_new(r->tracker.txn, model));
    return true;
}

static bool create(struct mlflow_request *r, struct err *err)
{
    const char *name = request_text(r, "name");
    if (strpbrk(name, "/:.%\"'"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the model's name, \"%s\", may hold none of / : . %% \" '",
                       text_shown(slice_of(name)).text);
    struct tracked experiment;
    struct tracked model = {.kind = TRACKED_MODEL,
                            .name = name,
                            .start_ms = tracked_now_ms(),
                            .end_ms = NO_TIME,
                            .status = "PENDING",
                            .model_type = request_text(r, "model_type"),
                            .source_run = request_text(r, "source_run_id")};
    if (!request_experiment(r, &experiment, err))
        return false;
    tracked_place(&r->tracker, &model, &experiment);
    tracked_save(&r->tracker, &model);
    request_put_tags(r, &model, request_member(r, "tags"));
    return put_params(r, &model, err) && answer_with(r, &model);
}

static bool get(struct mlflow_request *r, struct err *err)
{
    struct tracked model;
    return find(r, &model, err) && answer_with(r, &model);
}

/* It sets the status or the tags, whichever the route takes. */
static bool update(struct mlflow_request *r, struct err *err)
{
    struct tracked model;
    if (!find(r, &model, err))
        return false;
    if (request_member(r, "status"))
        model.status = request_text(r, "status") + strlen(MODEL_STATUS_PREFIX);
    request_put_tags(r, &model, request_member(r, "tags"));
    tracked_save(&r->tracker, &model);
    return answer_with(r, &model);
}

static bool delete_model(struct mlflow_request *r, struct err *err)
{
    struct tracked model;
    if (!tracked_get(&r->tracker, TRACKED_MODEL, r->parts[0], &model, err))
        return false;
    tracked_set_stage(&r->tracker, &model, TRACKED_DELETED);
    return true;
}

static bool log_params(struct mlflow_request *r, struct err *err)
{
    struct tracked model;
    return find(r, &model, err) && put_params(r, &model, err);
}

static bool delete_tag(struct mlflow_request *r, struct err *err)
{
    struct tracked model;
    return find(r, &model, err) && request_delete_tag(r, &model, r->parts[1], err);
}

/* A field's name comes without quotes, whatever it holds. `kept` keeps what the ordering needs. */
static bool add_ordering(struct mlflow_request *r, json_t *order, struct criteria *criteria,
                         json_t *kept, struct err *err)
{
    const char *quoted = call_format(r->call, "`%s`", json_get_string(order, "field_name"));
    if (!criteria_add_ordering(criteria, slice_of(quoted), err))
        return false;
    struct ordering *o = &criteria->orderings[criteria->ordering_count - 1];
    o->descends = json_is_false(json_object_get(order, "ascending"));
    if (*json_get_string(order, "dataset_name")) {
        json_array_append_new(kept, json_pack("[O]", order));
        o->datasets = json_array_get(kept, json_array_size(kept) - 1);
    }
    return true;
}

static bool search(struct mlflow_request *r, struct err *err)
{
    struct search *s = request_search(r, TRACKED_MODEL, NULL, err);
    if (!s)
        return false;
    s->datasets = request_member(r, "datasets");
    json_t *orders = request_member(r, "order_by"), *kept = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(orders); i++)
        ok = add_ordering(r, json_array_get(orders, i), &s->criteria, kept, err);
    ok = ok && answer_search(r, s, "models", err);
    json_decref(kept);
    return ok;
}

static const struct wire_field create_fields[] = {
    {"experiment_id", WIRE_TEXT},
    {"name", WIRE_TEXT, false, MAX_NAME_CHARACTERS},
    {"model_type", WIRE_TEXT, false, MAX_NAME_CHARACTERS},
    {"source_run_id", WIRE_TEXT, false, MAX_NAME_CHARACTERS},
    PAIRS_FIELD("params", MAX_LISTED),
    PAIRS_FIELD("tags", MAX_LISTED),
    {0},
};

static const char *const statuses[] = {MODEL_STATUS_PREFIX "PENDING", MODEL_STATUS_PREFIX "READY",
                                       MODEL_STATUS_PREFIX "UPLOAD_FAILED", NULL};

static const struct wire_field id_alone[] = {ID_FIELD, {0}};
static const struct wire_field get_fields[] = {ID_FIELD, {"allow_deleted", WIRE_SWITCH}, {0}};
static const struct wire_field tags_fields[] = {ID_FIELD, PAIRS_FIELD("tags", MAX_LISTED), {0}};
static const struct wire_field params_fields[] = {ID_FIELD, PAIRS_FIELD("params", MAX_LISTED), {0}};
static const struct wire_field status_fields[] = {
    ID_FIELD, {"status", WIRE_CHOICE, true, .choices = statuses}, {0}};

static const struct wire_field dataset_fields[] = {
    {"dataset_name", WIRE_TEXT, true}, {"dataset_digest", WIRE_TEXT}, {0}};

static const struct wire_field order_fields[] = {
    {"field_name", WIRE_KEY, true},
    {"ascending", WIRE_SWITCH},
    {"dataset_name", WIRE_TEXT},
    {"dataset_digest", WIRE_TEXT},
    {0},
};

static const struct wire_field search_fields[] = {
    {"experiment_ids", WIRE_TEXT, .most_items = MAX_LISTED},
    {"filter", WIRE_TEXT},
    {"datasets", WIRE_MESSAGE, .most_items = 100, .fields = dataset_fields},
    {"order_by", WIRE_MESSAGE, .most_items = CRITERIA_MAX_ORDERINGS, .fields = order_fields},
    PAGE_FIELDS,
    {0},
};

const struct mlflow_route mlflow_model_routes[] = {
    {"POST", "mlflow/logged-models", MAY_CREATE, ROUTE_CHANGES, create_fields, create},
    {"POST", "mlflow/logged-models/search", MAY_LIST, ROUTE_READS, search_fields, search},
    {"GET", "mlflow/logged-models/*", MAY_GET, ROUTE_READS, get_fields, get},
    {"PATCH", "mlflow/logged-models/*", MAY_UPDATE, ROUTE_CHANGES, status_fields, update},
    {"DELETE", "mlflow/logged-models/*", MAY_DELETE, ROUTE_CHANGES, id_alone, delete_model},
    {"POST", "mlflow/logged-models/*/params", MAY_UPDATE, ROUTE_LOGS, params_fields, log_params},
    {"PATCH", "mlflow/logged-models/*/tags", MAY_UPDATE, ROUTE_LOGS, tags_fields, update},
    {"DELETE", "mlflow/logged-models/*/tags/**", MAY_UPDATE, ROUTE_CHANGES, id_alone, delete_tag},
    {0},
};
