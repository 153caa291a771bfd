#include "platform/control/tuning/trial_job.h"

#include "base/timestamp.h"
#include "platform/control/custom_job.h"
#include "platform/control/expansion.h"
#include "platform/control/job_plan.h"
#include "platform/control/tuning/reports.h"
#include "platform/control/tuning/trial.h"
#include "platform/db/resources.h"
#include "runner/metric_file.h"

#define MEASUREMENTS_OF_A_JOB 20000
#define SENTENCE BUF_WITH_LIMIT(MIB)

static const char *job_id_of(const json_t *trial)
{
    return path_name(json_get_string(trial, "customJob"));
}

static json_t *list_in(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

/* Each $ is doubled, so that no category is taken for a $(VARIABLE). */
static json_t *new_argument(const json_t *parameter)
{
    struct buf plain = SENTENCE, escaped = SENTENCE;
    buf_printf(&plain, "--%s=", json_get_string(parameter, "parameterId"));
    trial_add_value(&plain, json_object_get(parameter, "value"));
    expansion_add_text(&escaped, buf_slice(&plain));
    json_t *argument = json_of_slice(buf_slice(&escaped));
    buf_fini(&plain);
    buf_fini(&escaped);
    return argument;
}

static json_t *new_spec(const json_t *tuning, size_t id, const json_t *parameters)
{
    json_t *spec = json_deep_copy(json_object_get(tuning, "trialJobSpec"));
    for (size_t pool = 0; pool < JOB_MAX_POOLS; pool++) {
        json_t *task = (json_t *)job_pool(spec, pool).task;
        if (!task)
            continue;
        for (size_t i = 0; i < json_array_size(parameters); i++)
            json_array_append_new(list_in(task, "args"),
                                  new_argument(json_array_get(parameters, i)));
        /* First, so that the job's own variables can refer to it. */
        json_array_insert_new(
            list_in(task, "env"), 0,
            json_pack("{ss so}", "name", TRIAL_ID_VARIABLE, "value", json_sprintf("%zu", id)));
    }
    struct slice base = slice_of(job_output_uri(spec));
    slice_take_suffix(&base, SLICE("/"));
    if (base.size)
        json_object_set_new(json_object_get(spec, "baseOutputDirectory"), "outputUriPrefix",
                            json_sprintf("%.*s/%zu", (int)base.size, base.data, id));
    return spec;
}

json_t *trial_job_new(const json_t *tuning, size_t id, const json_t *parameters)
{
    const char *name = json_get_string(tuning, "name");
    json_t *labels =
        json_pack("{ss so}", TUNING_LABEL, path_name(name), TRIAL_LABEL, json_sprintf("%zu", id));
    json_object_update_missing(labels, json_object_get(tuning, "labels"));
    int location_size = (int)(strstr(name, "/hyperparameterTuningJobs/") - name);
    return json_pack(
        "{so so so so}", "name",
        json_sprintf("%.*s/customJobs/%s", location_size, name, resource_new_id().text),
        "displayName", json_sprintf("%s-trial-%zu", json_get_string(tuning, "displayName"), id),
        "labels", labels, "jobSpec", new_spec(tuning, id, parameters));
}

static void note_start(struct txn *t, struct tuning *u, const json_t *job, json_t *parameters)
{
    size_t id = json_array_size(u->trials) + 1;
    const char *name = json_get_string(job, "name");
    json_t *trial = json_pack("{so ss sO ss}", "id", json_sprintf("%zu", id), "state", "ACTIVE",
                              "parameters", parameters, "customJob", name);
    json_array_append_new(u->trials, trial);
    sql_run(t,
            "INSERT INTO trial_jobs (job_id, job, tuning, tuning_id, trial, job_state) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            sql_text(path_name(name)), sql_text(name), sql_text(u->name),
            sql_text(path_name(u->name)), sql_int((int64_t)id),
            sql_text(json_get_string(job, "state")));
    struct buf text = SENTENCE;
    trial_add_parameters(&text, trial);
    tuning_say(t, u, SEVERITY_INFO, "Trial %zu is the job %s, with %s.", id, path_name(name),
               buf_string(&text));
    buf_fini(&text);
}

bool trial_job_start(const struct yard *yard, struct txn *t, struct tuning *u, json_t *parameters,
                     struct err *err)
{
    json_t *job = trial_job_new(u->resource, json_array_size(u->trials) + 1, parameters);
    struct workload w = u->authority;
    bool is_stored = resource_insert(t, job, err);
    bool ok =
        is_stored && custom_job_enqueue(yard, t, &w, job, err) && resource_update(t, job, err);
    if (ok)
        note_start(t, u, job, parameters);
    else if (is_stored)
        resource_delete(t, json_get_string(job, "name"));
    json_decref(job);
    return ok;
}

bool trial_job_stop(struct txn *t, const struct tuning *u, json_t *trial, const char *reason,
                    struct err *err)
{
    struct workload w;
    if (!trial_is(trial, "ACTIVE") ||
        !workload_find(t, (const struct workload_kind *[]){&custom_job_kind, NULL},
                       workload_id_of_job(t, job_id_of(trial)), &w) ||
        w.phase == WORKLOAD_ENDED)
        return true;
    trial_set_state(trial, "STOPPING");
    tuning_say(t, u, SEVERITY_INFO, "Stopping trial %s, as %s.", json_get_string(trial, "id"),
               reason);
    workload_say(t, &w, SEVERITY_INFO, "Its tuning job is stopping this trial, as %s.", reason);
    return workload_cancel(t, &w, err);
}

json_t *trial_job_reports(struct txn *t, const json_t *trial)
{
    int64_t start_us = 0;
    timestamp_parse(slice_of(json_get_string(trial, "startTime")), &start_us);
    return reports_measurements(t, job_id_of(trial), start_us);
}

size_t trial_job_most_measurements(const json_t *tuning)
{
    size_t share = MEASUREMENTS_OF_A_JOB / json_get_count(tuning, "maxTrialCount");
    return CLAMP(share, 4, 100);
}

static json_t *explain_silence(struct txn *t, const json_t *trial, const char *metric)
{
    struct cursor c = sql_query(t, "SELECT stray_metric FROM trial_jobs WHERE job_id = ?",
                                sql_text(job_id_of(trial)));
    if (cursor_next(&c) && *cursor_text(&c, 0))
        return json_sprintf("It ended without reporting the metric \"%s\", though it reported "
                            "\"%s\".",
                            metric, cursor_text(&c, 0));
    return json_sprintf("It ended without reporting the metric \"%s\", as the package "
                        "cloudml-hypertune does.",
                        metric);
}

/* Ends the trial, and returns its outcome. A program that reports NaN and then gives up has found a
 * bad point, and has not failed. `job` is NULL if it has been deleted. */
static const char *judge(struct txn *t, const struct tuning *u, json_t *trial, const json_t *job,
                         const json_t *measurements)
{
    const json_t *error = json_object_get(job, "error");
    bool was_stopped = !job || json_get_count(error, "code") == ERR_CANCELLED;
    json_t *final = measurements_select(&u->study, measurements);
    const char *lacking = measurement_lacks(&u->study, final);
    trial_conclude(&u->study, trial, final ? final : json_object());
    if (trial_is(trial, "INFEASIBLE"))
        return "finished";
    if (!lacking && (was_stopped ? !u->code : !error))
        return was_stopped ? "stopped" : "finished";

    json_object_del(trial, "finalMeasurement");
    trial_rule_out(trial, was_stopped ? json_string("It was stopped before it had finished.")
                          : error     ? json_incref(json_object_get(error, "message"))
                                      : explain_silence(t, trial, lacking));
    return was_stopped ? "stopped" : "failed";
}

static void tell_of_end(struct txn *t, const struct tuning *u, const json_t *trial,
                        const char *outcome)
{
    const char *id = json_get_string(trial, "id"),
               *why = json_get_string(trial, "infeasibleReason");
    bool has_failed = strcmp(outcome, "failed") == 0;
    struct buf text = SENTENCE;
    trial_add_metrics(&text, trial);
    if (*why)
        tuning_say(t, u, has_failed ? SEVERITY_ERROR : SEVERITY_WARNING, "Trial %s %s. %s", id,
                   has_failed ? "failed" : "is infeasible", why);
    else
        tuning_say(t, u, SEVERITY_INFO, "Trial %s %s with %s.", id, outcome, buf_string(&text));
    buf_fini(&text);
}

static void settle(struct txn *t, const struct tuning *u, json_t *trial, const json_t *job)
{
    json_t *all = trial_job_reports(t, trial);
    json_t *kept = measurements_thin(all, trial_job_most_measurements(u->resource));
    const char *outcome = judge(t, u, trial, job, all);
    json_object_set(trial, "endTime", json_object_get(job, "endTime"));
    sql_run(
        t, "UPDATE trial_jobs SET job_state = NULL, outcome = ?, measurements = ? WHERE job_id = ?",
        sql_text(outcome), sql_json(kept), sql_text(job_id_of(trial)));
    reports_forget(t, job_id_of(trial));
    tell_of_end(t, u, trial, outcome);
    json_decref(kept);
    json_decref(all);
}

static void follow(struct txn *t, struct tuning *u, json_t *trial)
{
    struct err deleted;
    json_t *job = resource_get(t, json_get_string(trial, "customJob"), &deleted);
    json_object_set(trial, "startTime", json_object_get(job, "startTime"));
    const char *first = json_get_string(u->resource, "startTime");
    if (!*first || strcmp(json_get_string(job, "startTime"), first) < 0)
        json_object_set(u->resource, "startTime", json_object_get(job, "startTime"));
    if (job && !json_object_get(job, "endTime"))
        sql_run(t, "UPDATE trial_jobs SET job_state = ? WHERE job_id = ?",
                sql_text(json_get_string(job, "state")), sql_text(job_id_of(trial)));
    else
        settle(t, u, trial, job);
    json_decref(job);
}

void trial_jobs_follow(struct txn *t, struct tuning *u)
{
    struct cursor c = sql_query(
        t, "SELECT json_group_array(trial) FROM moved_trials WHERE tuning = ?", sql_text(u->name));
    json_t *ids = cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
    for (size_t i = 0; i < json_array_size(ids); i++)
        follow(t, u,
               json_array_get(u->trials, (size_t)json_integer_value(json_array_get(ids, i)) - 1));
    json_decref(ids);
}
