#include "platform/control/tracking/mirror.h"

#include "base/file.h"
#include "base/timestamp.h"
#include "platform/control/metadata/metadata.h"
#include "platform/control/tensorboard/run_series.h"
#include "platform/control/tracking/run_context.h"
#include "platform/db/resources.h"

#define CONTEXTS_IN_A_TURN 100
#define WORDY_METRIC_TAG "trainyard.metric." /* for a metric whose value is no number */

static bool has_schema(const json_t *node, const char *title)
{
    return strcmp(json_get_string(node, "schemaTitle"), title) == 0;
}

static int64_t time_ms_of(const json_t *node, const char *field)
{
    int64_t time_us = 0;
    timestamp_parse(slice_of(json_get_string(node, field)), &time_us);
    return time_us / 1000;
}

static const char *title_of(const json_t *context)
{
    const char *title = json_get_string(context, "displayName");
    return *title ? title : path_name(json_get_string(context, "name"));
}

static void find_or_begin(const struct tracker *k, const json_t *context, enum tracked_kind kind,
                          struct tracked *item)
{
    const char *name = json_get_string(context, "name");
    if (!tracked_find_context(k, name, item))
        *item = (struct tracked){.kind = kind,
                                 .context = arena_copy(k->arena, slice_of(name)).data,
                                 .start_ms = time_ms_of(context, "createTime"),
                                 .end_ms = NO_TIME,
                                 .status = ""};
}

static void mirror_experiment(const struct tracker *k, const json_t *context, struct tracked *e)
{
    const char *prefix = has_schema(context, "system.Pipeline") ? PIPELINE_EXPERIMENT_PREFIX : "";
    json_t *name = json_sprintf("%s%s", prefix, title_of(context));
    find_or_begin(k, context, TRACKED_EXPERIMENT, e);
    if (!e->id || strcmp(e->name, json_slice(name).data) != 0) {
        e->name = arena_copy(k->arena, json_slice(name)).data;
        tracked_save(k, e);
    }
    json_decref(name);
}

static bool mirror_parent(const struct tracker *k, const json_t *run, const char *schema,
                          struct tracked *experiment)
{
    const json_t *names = json_object_get(run, "parentContexts");
    bool is_found = false;
    for (size_t i = 0; !is_found && i < json_array_size(names); i++) {
        struct err absent;
        json_t *parent = resource_get(k->txn, json_slice(json_array_get(names, i)).data, &absent);
        if ((is_found = has_schema(parent, schema)))
            mirror_experiment(k, parent, experiment);
        json_decref(parent);
    }
    return is_found;
}

static void put_params(const struct tracker *k, const struct tracked *run, json_t *params,
                       const char *prefix)
{
    const char *key;
    json_t *value;
    json_object_foreach(params, key, value) {
        json_t *text = param_to_text(value);
        if (slice_starts_with(slice_of(key), slice_of(prefix)))
            tracked_put_text(k->txn, run->id, VALUE_PARAM, key + strlen(prefix), json_slice(text));
        json_decref(text);
    }
}

/* One that has a time series too keeps the step and the time of that. */
static void put_metrics(const struct tracker *k, const struct tracked *run, json_t *metrics)
{
    const char *key;
    json_t *value;
    json_object_foreach(metrics, key, value) {
        struct measurement m = {key, .time_ms = run->start_ms};
        tracked_get_metric(k->txn, run->id, &m);
        if (json_read_real(value, &m.value)) {
            tracked_put_metric(k->txn, run->id, &m);
        } else if (json_is_string(value)) {
            json_t *tag = json_sprintf(WORDY_METRIC_TAG "%s", key);
            tracked_put_text(k->txn, run->id, VALUE_TAG, json_slice(tag).data, json_slice(value));
            json_decref(tag);
        }
    }
}

static void put_time_series(const struct tracker *k, const struct tracked *run)
{
    for (struct cursor c = run_series_list(k->txn, run->context); cursor_next(&c);) {
        struct series_facts facts = series_facts(k->txn, cursor_int(&c, 0));
        struct series_point p = facts.latest;
        if (facts.count)
            tracked_put_metric(
                k->txn, run->id,
                &(struct measurement){cursor_text(&c, 1), p.value, p.step, p.time_us / 1000});
    }
}

/* Oldest first. `titles` is a JSON array. */
static struct cursor members_of(struct txn *t, const char *context, const char *titles)
{
    return sql_query(t,
                     "SELECT document FROM metadata_members m "
                     "CROSS JOIN metadata_nodes n ON n.id = member "
                     "CROSS JOIN resources ON create_time = member WHERE context = ? AND "
                     "schema_title IN (SELECT value FROM json_each(?)) ORDER BY member",
                     sql_int(metadata_id(t, context)), sql_text(titles));
}

static void put_pipeline_metrics(const struct tracker *k, const struct tracked *run)
{
    struct cursor c = members_of(k->txn, run->context,
                                 "[\"system.Metrics\", \"google.ClassificationMetrics\", "
                                 "\"google.RegressionMetrics\", \"google.ForecastingMetrics\"]");
    while (cursor_next(&c)) {
        json_t *artifact = cursor_new_json(&c, 0);
        json_object_del(json_object_get(artifact, "metadata"), "display_name"); /* KFP's own */
        put_metrics(k, run, json_object_get(artifact, "metadata"));
        json_decref(artifact);
    }
}

/* Stores the row with the state that `node` has come to, and without parameters and metrics. */
static void restate(const struct tracker *k, struct tracked *run, const json_t *node,
                    const char *state, const char *source)
{
    const char *status = run_status_of(state);
    bool is_new = !run->id, goes_on = !strcmp(status, "RUNNING") || !strcmp(status, "SCHEDULED");
    if (strcmp(status, run->status) != 0)
        run->end_ms = goes_on ? NO_TIME : time_ms_of(node, "updateTime");
    run->status = status;
    tracked_save(k, run);
    if (is_new)
        tracked_put_text(k->txn, run->id, VALUE_TAG, SOURCE_TAG, slice_of(source));
    sql_run(k->txn, "DELETE FROM tracked_values WHERE owner = ? AND kind != ?", sql_int(run->id),
            sql_int(VALUE_TAG));
}

static void mirror_pipeline_run(const struct tracker *k, struct tracked *run)
{
    struct cursor c = members_of(k->txn, run->context, "[\"system.Run\"]");
    json_t *execution = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    restate(k, run, execution, json_get_string(execution, "state"), "pipeline");
    put_params(k, run, json_object_get(execution, "metadata"), "input:");
    put_pipeline_metrics(k, run);
    json_decref(execution);
}

static void mirror_run(const struct tracker *k, const json_t *context)
{
    const json_t *metadata = json_object_get(context, "metadata");
    bool is_pipeline = has_schema(context, "system.PipelineRun");
    struct tracked experiment, run;
    if (!mirror_parent(k, context, "system.Experiment", &experiment) &&
        !(is_pipeline && mirror_parent(k, context, "system.Pipeline", &experiment)))
        return;
    find_or_begin(k, context, TRACKED_RUN, &run);
    tracked_place(k, &run, &experiment);
    run.name = *json_get_string(metadata, RUN_NAME) ? json_get_string(metadata, RUN_NAME)
                                                    : title_of(context);
    if (is_pipeline) {
        mirror_pipeline_run(k, &run);
        return;
    }
    restate(k, &run, context, json_get_string(metadata, RUN_STATE), "vertex");
    put_params(k, &run, json_object_get(metadata, RUN_PARAMS), "");
    put_time_series(k, &run);
    put_metrics(k, &run, json_object_get(metadata, RUN_METRICS));
    mirror_accept(k, &run);
}

void mirror_accept(const struct tracker *k, const struct tracked *item)
{
    sql_run(k->txn, "DELETE FROM tracked_stale WHERE project = ? AND node = ?", sql_int(k->project),
            sql_int(metadata_id(k->txn, item->context)));
    struct path linked = run_series_locate(k->txn, item->context);
    sql_run(k->txn,
            "UPDATE tracked SET tensorboard_run = ?1 WHERE id = ?2 AND tensorboard_run IS NOT ?1",
            sql_text(linked.text), sql_int(item->id));
}

static bool lacks_default(struct txn *t, int64_t project)
{
    struct cursor c = sql_query(t, "SELECT 1 FROM tracked WHERE project = ? AND uid = ?",
                                sql_int(project), sql_text(DEFAULT_EXPERIMENT_UID));
    return !cursor_next(&c);
}

static int64_t next_stale(struct txn *t, int64_t project)
{
    struct cursor c =
        sql_query(t, "SELECT node FROM tracked_stale WHERE project = ? ORDER BY node LIMIT 1",
                  sql_int(project));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static void mirror_context(const struct tracker *k, int64_t node)
{
    struct cursor c =
        sql_query(k->txn, "SELECT document FROM resources WHERE create_time = ?", sql_int(node));
    json_t *context = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    struct tracked experiment;
    if (has_schema(context, "system.Experiment"))
        mirror_experiment(k, context, &experiment);
    else if (context)
        mirror_run(k, context);
    json_decref(context);
    sql_run(k->txn, "DELETE FROM tracked_stale WHERE project = ? AND node = ?", sql_int(k->project),
            sql_int(node));
}

/* Returns whether some may be left. */
static bool take_turn(struct txn *t, int64_t project)
{
    struct arena arena = {0};
    struct tracker k = {t, project, &arena};
    if (lacks_default(t, project))
        tracked_save(&k, &(struct tracked){.kind = TRACKED_EXPERIMENT,
                                           .uid = DEFAULT_EXPERIMENT_UID,
                                           .name = "Default",
                                           .start_ms = tracked_now_ms(),
                                           .end_ms = NO_TIME});
    int count = 0;
    for (int64_t node; count < CONTEXTS_IN_A_TURN && (node = next_stale(t, project)); count++)
        mirror_context(&k, node);
    arena_fini(&arena);
    return count == CONTEXTS_IN_A_TURN;
}

void mirror_finish(struct txn *t, int64_t project)
{
    while (take_turn(t, project))
        continue;
}

void mirror_catch_up(struct db *db, int64_t project)
{
    struct err ignored;
    struct txn *t = db_begin_read(db);
    bool is_behind = next_stale(t, project) || lacks_default(t, project);
    while (db_end(t, true, &ignored) && is_behind) {
        t = db_begin_write(db);
        is_behind = take_turn(t, project);
    }
}
