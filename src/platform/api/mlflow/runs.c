/* The routes that make, find and end runs, and that read their metrics. */
#include "platform/api/mlflow/entities.h"
#include "platform/api/mlflow/request.h"
#include "platform/control/tensorboard/run_series.h"
#include "platform/control/tracking/journal.h"
#include "platform/db/resources.h"

#define HISTORY_BATCH 512
#define MAX_SAMPLED_RUNS 100
#define USUAL_SAMPLE 320
#define LARGEST_SAMPLE 2500

/* MLflow's client names the default one when a script names none. A job may have its own. */
static bool choose_experiment(struct mlflow_request *r, const json_t *job,
                              struct tracked *experiment, struct err *err)
{
    const char *uid = request_text(r, "experiment_id");
    const char *context = json_get_string(json_object_get(job, "jobSpec"), "experiment");
    if (!*uid || strcmp(uid, DEFAULT_EXPERIMENT_UID) == 0)
        uid = tracked_find_context(&r->tracker, context, experiment) ? experiment->uid
                                                                     : DEFAULT_EXPERIMENT_UID;
    return tracked_get_active(&r->tracker, TRACKED_EXPERIMENT, uid, experiment, err);
}

static bool choose_name(struct mlflow_request *r, const json_t *job, struct tracked *run,
                        struct err *err)
{
    const char *given = request_text(r, "run_name"), *title = json_get_string(job, "displayName");
    const char *tagged = pairs_find(request_member(r, "tags"), RUN_NAME_TAG);
    if (*given && tagged && *tagged && strcmp(given, tagged) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "run_name and the tag " RUN_NAME_TAG " differ");
    run->name = *given ? given : tagged && *tagged ? tagged : call_format(r->call, "%s", title);
    return true;
}

static bool create(struct mlflow_request *r, struct err *err)
{
    const char *user = request_text(r, "user_id");
    struct tracked experiment;
    struct tracked run = {.kind = TRACKED_RUN,
                          .start_ms = message_integer(r->message, "start_time", tracked_now_ms()),
                          .end_ms = NO_TIME,
                          .status = "RUNNING",
                          .user = *user ? user : r->call->caller.name,
                          .job = r->call->caller.job};
    json_t *job = *run.job ? resource_get(r->tracker.txn, run.job, err) : NULL;
    bool ok = choose_experiment(r, job, &experiment, err) && choose_name(r, job, &run, err) &&
              journal_add_run(&r->tracker, request_region(r), &experiment, &run, err);
    json_decref(job);
    if (!ok)
        return false;
    request_put_tags(r, &run, request_member(r, "tags"));
    r->call->resource = run.context;
    answer_add(r, "run", entity_new(r->tracker.txn, &run));
    return true;
}

static bool get(struct mlflow_request *r, struct err *err)
{
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    answer_add(r, "run", entity_new(r->tracker.txn, &run));
    return true;
}

static bool update(struct mlflow_request *r, struct err *err)
{
    const char *status = request_text(r, "status"), *name = request_text(r, "run_name");
    struct tracked run;
    if (!request_run(r, &run, err))
        return false;
    run.status = *status ? status : run.status;
    run.name = *name ? name : run.name;
    run.end_ms = message_integer(r->message, "end_time", run.end_ms);
    if (strcmp(status, "RUNNING") == 0)
        run.job = r->call->caller.job;
    if (!journal_update(&r->tracker, &run, err))
        return false;
    answer_add(r, "run_info", entity_new_run_info(&run));
    return true;
}

static bool set_stage(struct mlflow_request *r, enum tracked_stage stage, struct err *err)
{
    struct tracked run, experiment;
    if (!request_any(r, TRACKED_RUN, &run, err) ||
        (stage == TRACKED_ACTIVE && !tracked_get_active(&r->tracker, TRACKED_EXPERIMENT,
                                                        run.experiment_uid, &experiment, err)))
        return false;
    tracked_set_stage(&r->tracker, &run, stage);
    return true;
}

static bool delete_run(struct mlflow_request *r, struct err *err)
{
    return set_stage(r, TRACKED_DELETED, err);
}

static bool restore(struct mlflow_request *r, struct err *err)
{
    return set_stage(r, TRACKED_ACTIVE, err);
}

static bool search(struct mlflow_request *r, struct err *err)
{
    struct search *s = request_search(r, TRACKED_RUN, "run_view_type", err);
    return s && request_order(r, s, err) && answer_search(r, s, "runs", err);
}

static void add_metric(struct mlflow_request *r, const struct tracked *run,
                       const struct measurement *m)
{
    json_t *metric = entity_new_metric(m);
    if (request_member(r, "run_ids"))
        json_object_set_new(metric, "run_id", json_string(run->uid));
    answer_add_item(r, metric);
}

static void add_points(struct mlflow_request *r, const struct tracked *run,
                       const struct series_point *points, size_t count)
{
    const char *key = request_text(r, "metric_key");
    for (const struct series_point *p = points; count-- > 0; p++)
        add_metric(r, run, &(struct measurement){key, p->value, p->step, p->time_us / 1000});
}

/* Google's SDK and pipelines log most metrics as one value, which is then all the history. */
static void add_lone_value(struct mlflow_request *r, const struct tracked *run)
{
    struct cursor c = tracked_values(r->tracker.txn, run->id);
    while (cursor_next(&c) && cursor_int(&c, 0) == VALUE_METRIC) {
        struct measurement m = tracked_read_metric(&c);
        if (strcmp(m.key, request_text(r, "metric_key")) == 0)
            add_metric(r, run, &m);
    }
}

static bool get_history(struct mlflow_request *r, struct err *err)
{
    struct txn *t = r->tracker.txn;
    struct tracked run;
    int64_t position, size;
    if (!request_run(r, &run, err) || !request_page(r, INT32_MAX, INT32_MAX, &position, &size, err))
        return false;
    int64_t series = run_series_find(t, run.context, request_text(r, "metric_key"));
    int64_t total = series_facts(t, series).count, end = MIN(total, position + size);
    answer_begin_list(r, "metrics");
    if (!total)
        add_lone_value(r, &run);
    for (size_t count = 1; count && position < end && !answer_is_full(r);) {
        struct series_point points[HISTORY_BATCH];
        count = series_history(t, series, &position, points,
                               (size_t)MIN(end - position, HISTORY_BATCH));
        add_points(r, &run, points, count);
    }
    answer_end_list(r, position < total ? position : 0);
    return true;
}

static bool sample_histories(struct mlflow_request *r, struct err *err)
{
    struct txn *t = r->tracker.txn;
    const json_t *uids = request_member(r, "run_ids");
    int64_t ignored, size;
    if (!request_page(r, USUAL_SAMPLE, LARGEST_SAMPLE, &ignored, &size, err))
        return false;
    struct chart_query query = {{message_integer(r->message, "start_step", INT64_MIN),
                                 message_integer(r->message, "end_step", INT64_MAX)},
                                (size_t)size};
    answer_begin_list(r, "metrics");
    for (size_t i = 0; i < json_array_size(uids); i++) {
        struct tracked run;
        if (!tracked_get(&r->tracker, TRACKED_RUN, json_string_value(json_array_get(uids, i)), &run,
                         err))
            return false;
        int64_t series = run_series_find(t, run.context, request_text(r, "metric_key"));
        struct chart chart = series_chart(t, series, query);
        add_points(r, &run, chart.points, chart.count);
        free(chart.points);
        if (!series && query.range.first <= 0 && query.range.last >= 0)
            add_lone_value(r, &run);
    }
    answer_end_list(r, 0);
    return true;
}

static const struct wire_field id_alone[] = {RUN_ID_FIELDS, {0}};

static const struct wire_field create_fields[] = {
    {"experiment_id", WIRE_TEXT},
    {"user_id", WIRE_TEXT, false, MAX_VALUE_CHARACTERS},
    {"run_name", WIRE_TEXT, false, MAX_VALUE_CHARACTERS},
    {"start_time", WIRE_TIME},
    PAIRS_FIELD("tags", MAX_LISTED),
    {0},
};

static const struct wire_field update_fields[] = {
    RUN_ID_FIELDS,
    {"status", WIRE_CHOICE, .choices = run_statuses},
    {"end_time", WIRE_TIME},
    {"run_name", WIRE_TEXT, false, MAX_VALUE_CHARACTERS},
    {0},
};

static const struct wire_field search_fields[] = {
    {"experiment_ids", WIRE_TEXT, .most_items = MAX_LISTED},
    {"filter", WIRE_TEXT},
    {"order_by", WIRE_TEXT, .most_items = CRITERIA_MAX_ORDERINGS},
    {"run_view_type", WIRE_CHOICE, .choices = view_types},
    PAGE_FIELDS,
    {0},
};

static const struct wire_field history_fields[] = {
    RUN_ID_FIELDS, {"metric_key", WIRE_TEXT, true}, PAGE_FIELDS, {0}};

static const struct wire_field sample_fields[] = {
    {"run_ids", WIRE_TEXT, true, .most_items = MAX_SAMPLED_RUNS},
    {"metric_key", WIRE_TEXT, true},
    {"start_step", WIRE_INTEGER},
    {"end_step", WIRE_INTEGER},
    {"max_results", WIRE_INTEGER},
    {0},
};

const struct mlflow_route mlflow_run_routes[] = {
    {"POST", "mlflow/runs/create", MAY_CREATE, ROUTE_CHANGES, create_fields, create},
    {"GET", "mlflow/runs/get", MAY_GET, ROUTE_READS, id_alone, get},
    {"POST", "mlflow/runs/update", MAY_UPDATE, ROUTE_CHANGES, update_fields, update},
    {"POST", "mlflow/runs/delete", MAY_DELETE, ROUTE_CHANGES, id_alone, delete_run},
    {"POST", "mlflow/runs/restore", MAY_DELETE, ROUTE_CHANGES, id_alone, restore},
    {"POST", "mlflow/runs/search", MAY_LIST, ROUTE_READS, search_fields, search},
    {"GET", "mlflow/metrics/get-history", MAY_GET, ROUTE_READS, history_fields, get_history},
    {"GET", "mlflow/metrics/get-history-bulk-interval", MAY_GET, ROUTE_READS, sample_fields,
     sample_histories},
    {0},
};
