#include "platform/control/tracking/journal.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/entropy.h"
#include "base/file.h"
#include "platform/control/metadata/metadata.h"
#include "platform/control/tensorboard/run_series.h"
#include "platform/control/tracking/mirror.h"
#include "platform/db/resources.h"

#define SCHEMA_VERSION "0.0.1"
#define MAX_SLUG_BYTES 50 /* so that EXPERIMENT-RUN is within RUN_SERIES_MAX_ID_BYTES */

struct slug {
    char text[MAX_SLUG_BYTES + 1];
};

/* What is left of a name in the letters, digits and dashes that Vertex takes for an id. */
static struct slug slug_of(const char *name)
{
    struct slug slug = {""};
    size_t size = 0;
    for (bool owes_dash = false; *name && size + owes_dash < MAX_SLUG_BYTES; name++) {
        bool is_kept = isalnum((unsigned char)*name);
        if (is_kept && owes_dash)
            slug.text[size++] = '-';
        if (is_kept)
            slug.text[size++] = (char)tolower((unsigned char)*name);
        owes_dash = !is_kept && size;
    }
    return size ? slug : (struct slug){"unnamed"};
}

/* `prefix` is the start of a context's name. */
static const char *unused_name(const struct tracker *k, const char *prefix, const char *title)
{
    struct path name = path_format("%s%s", prefix, slug_of(title).text);
    while (metadata_id(k->txn, name.text))
        name = path_format("%s%s-%.8s", prefix, slug_of(title).text, entropy_text().text);
    return arena_copy(k->arena, slice_of(name.text)).data;
}

static bool was_stored(json_t *context)
{
    json_decref(context);
    return context != NULL;
}

static bool refuse_pipelines(const struct tracker *k, const struct tracked *item, struct err *err)
{
    struct cursor c = sql_query(k->txn,
                                "SELECT 1 FROM metadata_nodes WHERE id = ? AND "
                                "schema_title IN ('system.Pipeline', 'system.PipelineRun')",
                                sql_int(metadata_id(k->txn, item->context)));
    return !cursor_next(&c) ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "the %s %s shows a pipeline, so it takes only tags and artifacts",
                   tracked_noun(item->kind), item->uid);
}

bool journal_add_experiment(const struct tracker *k, const char *region, struct tracked *experiment,
                            struct err *err)
{
    struct path location = path_format("projects/%" PRId64 "/locations/%s", k->project, region);
    struct metadata_name store = metadata_default_store(k->txn, location.text);
    experiment->context =
        unused_name(k, metadata_name(store.text, METADATA_CONTEXT, "").text, experiment->name);
    json_t *fields = json_pack("{ss ss ss s{sb}}", "displayName", experiment->name, "schemaTitle",
                               "system.Experiment", "schemaVersion", SCHEMA_VERSION, "metadata",
                               "experiment_deleted", false);
    if (!was_stored(metadata_create(k->txn, experiment->context, fields, err)))
        return false;
    tracked_save(k, experiment);
    mirror_accept(k, experiment);
    return true;
}

/* The SDK's get_logged_custom_jobs reads this list. */
static void note_job(json_t *metadata, const char *job)
{
    json_t *jobs = json_object_get(metadata, RUN_JOBS);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (strcmp(json_get_string(json_array_get(jobs, i), "custom_job_resource_name"), job) == 0)
            return;
    if (!json_is_array(jobs))
        json_object_set_new(metadata, RUN_JOBS, jobs = json_array());
    json_array_append_new(
        jobs, json_pack("{ss ss}", "custom_job_resource_name", job, "custom_job_console_uri", ""));
}

static void describe(json_t *context, const struct tracked *item)
{
    json_t *metadata = json_object_get(context, "metadata");
    if (item->kind == TRACKED_EXPERIMENT) {
        json_object_set_new(context, "displayName", json_string(item->name));
        return;
    }
    json_object_set_new(metadata, RUN_STATE, json_string(run_state_of(item->status)));
    json_object_set_new(metadata, RUN_NAME, json_string(item->name));
    if (strstr(item->job, "/customJobs/"))
        note_job(metadata, item->job);
}

static void save(const struct tracker *k, struct tracked *item)
{
    tracked_save(k, item);
    if (*item->job)
        tracked_put_text(k->txn, item->id, VALUE_TAG, JOB_TAG, slice_of(item->job));
    mirror_accept(k, item);
}

bool journal_add_run(const struct tracker *k, const char *region, struct tracked *experiment,
                     struct tracked *run, struct err *err)
{
    if (!(*experiment->context ? refuse_pipelines(k, experiment, err)
                               : journal_add_experiment(k, region, experiment, err)))
        return false;
    tracked_place(k, run, experiment);
    const char *parent = experiment->context, *parent_id = path_name(parent);
    struct path prefix = path_format("%.*s%.61s-", (int)(parent_id - parent), parent, parent_id);
    run->context = unused_name(k, prefix.text, run->name);
    json_t *fields =
        json_pack("{ss ss ss s{s{} s{}}}", "displayName", run->context + strlen(prefix.text),
                  "schemaTitle", "system.ExperimentRun", "schemaVersion", SCHEMA_VERSION,
                  "metadata", RUN_PARAMS, RUN_METRICS);
    describe(fields, run);
    if (!was_stored(metadata_create(k->txn, run->context, fields, err)) ||
        !metadata_add_member(k->txn, parent, run->context, err))
        return false;
    save(k, run);
    return true;
}

bool journal_update(const struct tracker *k, struct tracked *item, struct err *err)
{
    bool ok = true;
    if (*item->context) {
        json_t *context = resource_get(k->txn, item->context, err);
        ok = context && refuse_pipelines(k, item, err);
        if (ok)
            describe(context, item);
        ok = ok && metadata_update(k->txn, context, err);
        json_decref(context);
    }
    if (ok)
        save(k, item);
    return ok;
}

static json_t *section_of(json_t *context, const char *name)
{
    json_t *metadata = json_object_get(context, "metadata");
    if (!json_is_object(json_object_get(metadata, name)))
        json_object_set_new(metadata, name, json_object());
    return json_object_get(metadata, name);
}

/* One that the SDK logged as a number stays one. */
static bool log_params(const struct tracker *k, const struct tracked *run, const json_t *pairs,
                       json_t *params, struct err *err)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *key = json_get_string(json_array_get(pairs, i), "key");
        const char *value = json_get_string(json_array_get(pairs, i), "value");
        if (!tracked_put_param(k, run, key, value, err))
            return false;
        if (!json_object_get(params, key))
            json_object_set_new(params, key, json_string(value));
    }
    return true;
}

static bool is_before(const struct measurement *a, const struct measurement *b)
{
    return a->step != b->step ? a->step < b->step : a->time_ms < b->time_ms;
}

/* Logs all the measurements that have the key of the first. `points` is room for as many. */
static bool log_key(const struct tracker *k, const struct tracked *run,
                    const struct measurement *metrics, size_t count, struct series_point *points,
                    json_t *latest_values, struct err *err)
{
    struct measurement latest = {metrics->key, .step = INT64_MIN};
    int64_t series = run_series_ensure(k->txn, run->context, latest.key, err);
    if (!series)
        return false;
    tracked_get_metric(k->txn, run->id, &latest);
    size_t kept = 0;
    for (const struct measurement *m = metrics; m < metrics + count; m++) {
        if (strcmp(m->key, latest.key) != 0)
            continue;
        points[kept++] = (struct series_point){m->step, m->time_ms * 1000, m->value};
        latest = is_before(m, &latest) ? latest : *m;
    }
    series_append_unseen(k->txn, series, points, kept);
    tracked_put_metric(k->txn, run->id, &latest);
    json_object_set_new(latest_values, latest.key, json_of_real(latest.value));
    return true;
}

static bool log_metrics(const struct tracker *k, const struct tracked *run,
                        const struct measurement *metrics, size_t count, json_t *latest_values,
                        struct err *err)
{
    struct series_point *points = arena_alloc(k->arena, count * sizeof *points);
    json_t *logged = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        if (!json_object_get(logged, metrics[i].key))
            ok = log_key(k, run, metrics + i, count - i, points, logged, err);
    json_object_update_new(latest_values, logged);
    return ok;
}

static bool check_size(const struct tracker *k, const struct tracked *run, struct err *err)
{
    struct cursor c =
        sql_query(k->txn, "SELECT length(CAST(document AS BLOB)) FROM resources WHERE name = ?",
                  sql_text(run->context));
    return !cursor_next(&c) || (size_t)cursor_int(&c, 0) <= RUN_MAX_BYTES ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "a run's parameters and latest metrics may have %zu MiB in all; log what is "
                   "large as an artifact",
                   RUN_MAX_BYTES / MIB);
}

bool journal_log(const struct tracker *k, const struct tracked *run, const json_t *params,
                 const struct measurement *metrics, size_t count, struct err *err)
{
    if (!count && !json_array_size(params))
        return true;
    json_t *context = resource_get(k->txn, run->context, err);
    bool ok = context && refuse_pipelines(k, run, err) &&
              log_params(k, run, params, section_of(context, RUN_PARAMS), err) &&
              log_metrics(k, run, metrics, count, section_of(context, RUN_METRICS), err) &&
              metadata_update(k->txn, context, err) && check_size(k, run, err);
    json_decref(context);
    mirror_accept(k, run);
    return ok;
}

/* It changes the context alone, and leaves the row to the mirror, as that may be out of date. */
static void close_run(struct txn *t, const char *name, const char *status)
{
    struct err ignored; /* it exists, and a failure of the database sticks to the transaction */
    json_t *context = resource_get(t, name, &ignored);
    const char *state = json_get_string(json_object_get(context, "metadata"), RUN_STATE);
    if (strcmp(state, "RUNNING") == 0)
        json_decref(metadata_merge(
            t, name, json_pack("{s{ss}}", "metadata", RUN_STATE, run_state_of(status)), &ignored));
    json_decref(context);
}

void journal_close_runs(struct txn *t, const char *job, const char *status)
{
    struct cursor c = sql_query(
        t, "SELECT context FROM tracked WHERE job = ? AND status = 'RUNNING'", sql_text(job));
    while (cursor_next(&c))
        close_run(t, cursor_text(&c, 0), status);
}
