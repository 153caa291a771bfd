/* The routes that add to a run: metrics, parameters, tags, data sets and models. */
#include "platform/api/mlflow/request.h"
#include "platform/control/tracking/journal.h"

#define MAX_BATCH 1000
#define MAX_BATCH_PAIRS 100
#define MODEL_HISTORY_TAG "mlflow.log-model.history"
#define DATASET_CONTEXT_TAG "mlflow.data.context"

static struct measurement measurement_of(const json_t *metric)
{
    struct measurement m = {json_get_string(metric, "key"), 0, message_integer(metric, "step", 0),
                            message_integer(metric, "timestamp", 0)};
    json_read_real(json_object_get(metric, "value"), &m.value);
    return m;
}

static bool credit_model(struct mlflow_request *r, const struct tracked *run, const json_t *metric,
                         struct err *err)
{
    const char *uid = json_get_string(metric, "model_id");
    struct measurement m = measurement_of(metric);
    struct tracked model;
    if (!*uid)
        return true;
    if (!tracked_get(&r->tracker, TRACKED_MODEL, uid, &model, err))
        return false;
    sql_run(r->tracker.txn, "REPLACE INTO tracked_model_metrics VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            sql_int(model.id), sql_text(m.key), sql_int(m.step), sql_int(m.time_ms),
            sql_text(run->uid), sql_text(json_get_string(metric, "dataset_name")),
            sql_text(json_get_string(metric, "dataset_digest")), tracked_number(m.value));
    return true;
}

/* Each of the three is a list, or NULL. */
static bool log_lists(struct mlflow_request *r, const json_t *metrics, const json_t *params,
                      const json_t *tags, struct err *err)
{
    size_t count = json_array_size(metrics);
    struct measurement *measurements = arena_alloc(r->call->arena, count * sizeof *measurements);
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        measurements[i] = measurement_of(json_array_get(metrics, i));
        if (!credit_model(r, &run, json_array_get(metrics, i), err))
            return false;
    }
    request_put_tags(r, &run, tags);
    const char *name = pairs_find(tags, RUN_NAME_TAG);
    if (name && *name) {
        run.name = name;
        if (!journal_update(&r->tracker, &run, err))
            return false;
    }
    return journal_log(&r->tracker, &run, params, measurements, count, err);
}

static bool log_batch(struct mlflow_request *r, struct err *err)
{
    const json_t *metrics = request_member(r, "metrics"), *params = request_member(r, "params"),
                 *tags = request_member(r, "tags");
    size_t count = json_array_size(metrics) + json_array_size(params) + json_array_size(tags);
    if (count > MAX_BATCH)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a request may have %d metrics, params and tags in all, and this has %zu",
                       MAX_BATCH, count);
    return log_lists(r, metrics, params, tags, err);
}

/* A request for one thing has the members of a batch's item. */
static bool log_one(struct mlflow_request *r, enum value_kind kind, struct err *err)
{
    json_t *list = json_pack("[O]", r->message);
    bool ok = log_lists(r, kind == VALUE_METRIC ? list : NULL, kind == VALUE_PARAM ? list : NULL,
                        kind == VALUE_TAG ? list : NULL, err);
    json_decref(list);
    return ok;
}

static bool log_metric(struct mlflow_request *r, struct err *err)
{
    return log_one(r, VALUE_METRIC, err);
}

static bool log_param(struct mlflow_request *r, struct err *err)
{
    return log_one(r, VALUE_PARAM, err);
}

static bool set_tag(struct mlflow_request *r, struct err *err)
{
    return log_one(r, VALUE_TAG, err);
}

static bool delete_tag(struct mlflow_request *r, struct err *err)
{
    const char *key = request_text(r, "key");
    struct tracked run;
    if (strcmp(key, RUN_NAME_TAG) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       RUN_NAME_TAG " is the run's name, which can be changed but not deleted");
    return request_run(r, &run, err) && request_delete_tag(r, &run, key, err);
}

static void link_models(struct mlflow_request *r, const struct tracked *run, bool is_output)
{
    size_t i;
    json_t *link;
    json_array_foreach(request_member(r, "models"), i, link)
        sql_run(r->tracker.txn, "INSERT OR IGNORE INTO tracked_links VALUES (?, ?, ?, ?)",
                sql_int(run->id), sql_int(is_output), sql_text(json_get_string(link, "model_id")),
                sql_int(message_integer(link, "step", 0)));
}

static bool log_inputs(struct mlflow_request *r, struct err *err)
{
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    size_t i;
    json_t *input;
    json_array_foreach(request_member(r, "datasets"), i, input) {
        const json_t *dataset = json_object_get(input, "dataset");
        sql_run(r->tracker.txn, "INSERT OR IGNORE INTO tracked_datasets VALUES (?, ?, ?, ?, ?)",
                sql_int(run.id), sql_text(json_get_string(dataset, "name")),
                sql_text(json_get_string(dataset, "digest")),
                sql_text(pairs_find(json_object_get(input, "tags"), DATASET_CONTEXT_TAG)),
                sql_json(input));
    }
    link_models(r, &run, false);
    return true;
}

static bool log_outputs(struct mlflow_request *r, struct err *err)
{
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    link_models(r, &run, true);
    return true;
}

/* Before logged models, MLflow kept a run's models as a JSON list in a tag. */
static bool log_model(struct mlflow_request *r, struct err *err)
{
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    const char *before = tracked_get_text(&r->tracker, run.id, VALUE_TAG, MODEL_HISTORY_TAG);
    json_t *history = json_loads(before ? before : "[]", 0, NULL);
    json_t *model = json_loads(request_text(r, "model_json"), 0, NULL);
    bool is_sound = json_is_object(model) && json_array_append(history, model) == 0;
    char *text = is_sound ? json_dumps(history, 0) : NULL;
    if (text)
        tracked_put_text(r->tracker.txn, run.id, VALUE_TAG, MODEL_HISTORY_TAG, slice_of(text));
    free(text);
    json_decref(model);
    json_decref(history);
    return is_sound ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "model_json must be a JSON object, and " MODEL_HISTORY_TAG " a list");
}

static const struct wire_field metric_fields[] = {
    RUN_ID_FIELDS,
    {"key", WIRE_KEY, true},
    {"value", WIRE_DOUBLE, true},
    {"timestamp", WIRE_TIME, true},
    {"step", WIRE_INTEGER},
    {"model_id", WIRE_TEXT},
    {"dataset_name", WIRE_TEXT, false, 500},
    {"dataset_digest", WIRE_TEXT, false, 36},
    {0},
};

static const struct wire_field one_pair_fields[] = {
    RUN_ID_FIELDS, {"key", WIRE_KEY, true}, {"value", WIRE_TEXT, false, MAX_VALUE_CHARACTERS}, {0}};

static const struct wire_field key_fields[] = {RUN_ID_FIELDS, {"key", WIRE_TEXT, true}, {0}};

static const struct wire_field batch_fields[] = {
    RUN_ID_FIELDS,
    {"metrics", WIRE_MESSAGE, .most_items = MAX_BATCH, .fields = metric_fields},
    PAIRS_FIELD("params", MAX_BATCH_PAIRS),
    PAIRS_FIELD("tags", MAX_BATCH_PAIRS),
    {0},
};

static const struct wire_field dataset_fields[] = {
    {"name", WIRE_TEXT, true, 500},
    {"digest", WIRE_TEXT, true, 36},
    {"source_type", WIRE_TEXT, true, 500},
    {"source", WIRE_TEXT, false, 64 * KIB},
    {"schema", WIRE_TEXT, false, MIB},
    {"profile", WIRE_TEXT, false, 16 * MIB},
    {0},
};

static const struct wire_field input_tag_fields[] = {
    {"key", WIRE_TEXT, true, 255}, {"value", WIRE_TEXT, false, 500}, {0}};

static const struct wire_field input_fields[] = {
    {"dataset", WIRE_MESSAGE, true, .fields = dataset_fields},
    {"tags", WIRE_MESSAGE, .most_items = MAX_BATCH, .fields = input_tag_fields},
    {0},
};

static const struct wire_field link_fields[] = {
    {"model_id", WIRE_TEXT, true, 256}, {"step", WIRE_INTEGER}, {0}};

static const struct wire_field inputs_fields[] = {
    RUN_ID_FIELDS,
    {"datasets", WIRE_MESSAGE, .most_items = MAX_BATCH, .fields = input_fields},
    {"models", WIRE_MESSAGE, .most_items = MAX_BATCH, .fields = link_fields},
    {0},
};

static const struct wire_field outputs_fields[] = {
    RUN_ID_FIELDS, {"models", WIRE_MESSAGE, .most_items = MAX_BATCH, .fields = link_fields}, {0}};

static const struct wire_field model_fields[] = {
    RUN_ID_FIELDS, {"model_json", WIRE_TEXT, true, MIB}, {0}};

const struct mlflow_route mlflow_logging_routes[] = {
    {"POST", "mlflow/runs/log-metric", MAY_UPDATE, ROUTE_LOGS, metric_fields, log_metric},
    {"POST", "mlflow/runs/log-batch", MAY_UPDATE, ROUTE_LOGS, batch_fields, log_batch},
    {"POST", "mlflow/runs/log-parameter", MAY_UPDATE, ROUTE_LOGS, one_pair_fields, log_param},
    {"POST", "mlflow/runs/set-tag", MAY_UPDATE, ROUTE_LOGS, one_pair_fields, set_tag},
    {"POST", "mlflow/runs/delete-tag", MAY_UPDATE, ROUTE_CHANGES, key_fields, delete_tag},
    {"POST", "mlflow/runs/log-inputs", MAY_UPDATE, ROUTE_LOGS, inputs_fields, log_inputs},
    {"POST", "mlflow/runs/outputs", MAY_UPDATE, ROUTE_LOGS, outputs_fields, log_outputs},
    {"POST", "mlflow/runs/log-model", MAY_UPDATE, ROUTE_LOGS, model_fields, log_model},
    {0},
};
