#include "platform/api/mlflow/entities.h"

static const char *stage_of(const struct tracked *item)
{
    return item->stage == TRACKED_ACTIVE ? "active" : "deleted";
}

static void set_if_any(json_t *object, const char *name, const char *text)
{
    if (text && *text)
        json_object_set_new(object, name, json_string(text));
}

static json_t *new_pair(const char *key, const char *value)
{
    return json_pack("{ss ss}", "key", key, "value", value);
}

json_t *entity_new_metric(const struct measurement *m)
{
    return json_pack("{ss so sI sI}", "key", m->key, "value", json_of_real(m->value), "timestamp",
                     (json_int_t)m->time_ms, "step", (json_int_t)m->step);
}

struct values {
    json_t *metrics, *params, *tags; /* new arrays */
};

static struct values read_values(struct txn *t, const struct tracked *item)
{
    struct values v = {json_array(), json_array(), json_array()};
    for (struct cursor c = tracked_values(t, item->id); cursor_next(&c);) {
        int64_t kind = cursor_int(&c, 0);
        if (kind == VALUE_METRIC) {
            struct measurement m = tracked_read_metric(&c);
            json_array_append_new(v.metrics, entity_new_metric(&m));
        } else {
            json_array_append_new(kind == VALUE_PARAM ? v.params : v.tags,
                                  new_pair(cursor_text(&c, 1), cursor_text(&c, 2)));
        }
    }
    return v;
}

static json_t *new_experiment(const struct tracked *e, struct values v)
{
    json_decref(v.metrics);
    json_decref(v.params);
    return json_pack("{ss ss ss ss sI sI so}", "experiment_id", e->uid, "name", e->name,
                     "artifact_location", e->artifact_uri, "lifecycle_stage", stage_of(e),
                     "creation_time", (json_int_t)e->start_ms, "last_update_time",
                     (json_int_t)e->update_ms, "tags", v.tags);
}

json_t *entity_new_run_info(const struct tracked *run)
{
    json_t *info = json_pack("{ss ss ss ss ss sI ss ss}", "run_id", run->uid, "run_uuid", run->uid,
                             "run_name", run->name, "experiment_id", run->experiment_uid, "status",
                             run->status, "start_time", (json_int_t)run->start_ms, "artifact_uri",
                             run->artifact_uri, "lifecycle_stage", stage_of(run));
    set_if_any(info, "user_id", run->user);
    if (run->end_ms != NO_TIME)
        json_object_set_new(info, "end_time", json_integer(run->end_ms));
    return info;
}

static json_t *new_run(struct txn *t, const struct tracked *run, struct values v)
{
    json_t *datasets = json_array(), *inputs = json_array(), *outputs = json_array();
    struct cursor c = sql_query(
        t, "SELECT input FROM tracked_datasets WHERE run = ? ORDER BY rowid", sql_int(run->id));
    while (cursor_next(&c))
        json_array_append_new(datasets, cursor_new_json(&c, 0));
    c = sql_query(t,
                  "SELECT is_output, model, step FROM tracked_links WHERE run = ? ORDER BY rowid",
                  sql_int(run->id));
    while (cursor_next(&c)) {
        json_t *link = json_pack("{ss}", "model_id", cursor_text(&c, 1));
        if (cursor_int(&c, 0))
            json_object_set_new(link, "step", json_integer(cursor_int(&c, 2)));
        json_array_append_new(cursor_int(&c, 0) ? outputs : inputs, link);
    }
    json_array_append_new(v.tags, new_pair(RUN_NAME_TAG, run->name));
    return json_pack("{so s{so so so} s{so so} s{so}}", "info", entity_new_run_info(run), "data",
                     "metrics", v.metrics, "params", v.params, "tags", v.tags, "inputs",
                     "dataset_inputs", datasets, "model_inputs", inputs, "outputs", "model_outputs",
                     outputs);
}

static void add_model_metrics(struct txn *t, const struct tracked *model, json_t *metrics)
{
    struct cursor c = sql_query(t,
                                "SELECT key, number, step, time, run, dataset_name, dataset_digest "
                                "FROM tracked_model_metrics WHERE model = ? ORDER BY rowid",
                                sql_int(model->id));
    while (cursor_next(&c)) {
        json_t *metric = entity_new_metric(&(struct measurement){
            cursor_text(&c, 0), tracked_read_number(&c, 1), cursor_int(&c, 2), cursor_int(&c, 3)});
        set_if_any(metric, "model_id", model->uid);
        set_if_any(metric, "run_id", cursor_text(&c, 4));
        set_if_any(metric, "dataset_name", cursor_text(&c, 5));
        set_if_any(metric, "dataset_digest", cursor_text(&c, 6));
        json_array_append_new(metrics, metric);
    }
}

static json_t *new_model(struct txn *t, const struct tracked *model, struct values v)
{
    json_t *info = json_pack("{ss ss ss sI sI ss ss+ so}", "model_id", model->uid, "experiment_id",
                             model->experiment_uid, "name", model->name, "creation_timestamp_ms",
                             (json_int_t)model->start_ms, "last_updated_timestamp_ms",
                             (json_int_t)model->update_ms, "artifact_uri", model->artifact_uri,
                             "status", MODEL_STATUS_PREFIX, model->status, "tags", v.tags);
    set_if_any(info, "model_type", model->model_type);
    set_if_any(info, "source_run_id", model->source_run);
    add_model_metrics(t, model, v.metrics);
    return json_pack("{so s{so so}}", "info", info, "data", "params", v.params, "metrics",
                     v.metrics);
}

json_t *entity_new(struct txn *t, const struct tracked *item)
{
    struct values v = read_values(t, item);
    return item->kind == TRACKED_EXPERIMENT ? new_experiment(item, v)
           : item->kind == TRACKED_RUN      ? new_run(t, item, v)
                                            : new_model(t, item, v);
}
