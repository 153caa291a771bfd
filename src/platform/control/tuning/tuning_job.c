#include "platform/control/tuning/tuning_job.h"

#include "platform/control/custom_job.h"
#include "platform/control/job_priority.h"
#include "platform/control/job_resource.h"
#include "platform/control/stalls.h"
#include "platform/control/tuning/review.h"
#include "platform/control/tuning/trial.h"
#include "platform/control/tuning/trial_job.h"
#include "platform/db/resources.h"

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

/* The checks of a CustomJob call the spec by the name that it has there. */
static bool blame_spec(struct err *err)
{
    const struct err cause = *err;
    struct slice rest = slice_of(cause.message);
    return slice_take_prefix(&rest, SLICE("jobSpec"))
               ? err_set(err, cause.code, "trialJobSpec%s", rest.data)
               : err_wrap(err, "trialJobSpec");
}

static bool check_count(const json_t *job, const char *field, json_int_t least, json_int_t most,
                        struct err *err)
{
    json_int_t count = json_integer_value(json_object_get(job, field));
    return (count >= least && count <= most) ||
           invalid(err, "%s is %lld, and must be from %lld to %lld", field, count, least, most);
}

static bool check_study(const json_t *job, struct err *err)
{
    struct study s;
    bool ok = study_init(&s, job, err);
    size_t width = s.search.space.count + s.search.metric_count;
    if (ok && width * json_get_count(job, "maxTrialCount") > TUNING_MAX_VALUES)
        ok = invalid(err, "with %zu parameters and metrics, maxTrialCount may be at most %zu",
                     width, TUNING_MAX_VALUES / width);
    for (size_t i = 0; ok && i < s.search.space.count; i++)
        if (strchr(s.search.space.parameters[i].name, '='))
            ok = invalid(err, "studySpec: the parameter \"%s\" cannot be passed as --NAME=VALUE",
                         s.search.space.parameters[i].name);
    study_fini(&s);
    return ok;
}

bool tuning_job_check(json_t *job, struct err *err)
{
    const struct message_type *type =
        message_type_find(SLICE("google.cloud.aiplatform.v1.CustomJob"));
    json_t *custom = json_pack("{sO}", "jobSpec", json_object_get(job, "trialJobSpec"));
    bool ok = rules_apply(type, custom_job_rules, custom, err) || blame_spec(err);
    json_decref(custom);
    return ok && check_count(job, "maxTrialCount", 1, TUNING_MAX_TRIALS, err) &&
           check_count(job, "parallelTrialCount", 1, TUNING_MAX_PARALLEL, err) &&
           check_count(job, "maxFailedTrialCount", 0,
                       (json_int_t)json_get_count(job, "maxTrialCount"), err) &&
           check_study(job, err);
}

/* With an argument, as every trial has: an image may need one. */
static bool check_trial(const struct yard *yard, struct txn *t, const struct workload *authority,
                        const json_t *job, struct err *err)
{
    json_t *parameters = json_pack("[{ss si}]", "parameterId", "parameter", "value", 0);
    json_t *trial = trial_job_new(job, 1, parameters);
    bool ok = custom_job_check(yard, t, authority, trial, err);
    json_decref(trial);
    json_decref(parameters);
    return ok || blame_spec(err);
}

bool tuning_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                      json_t *job, struct err *err)
{
    const struct yard *yard = control_yard(control);
    const char *account = json_get_string(json_object_get(job, "trialJobSpec"), "serviceAccount");
    struct workload authority = {0};
    if (!job_priority_allow(t, by, job, err) || !stalls_check_labels(job, err) ||
        !workload_authorise(yard, t, by, account, &authority, err) ||
        !check_trial(yard, t, &authority, job, err))
        return false;
    struct study study;
    bool ok = study_init(&study, job, err);
    if (ok)
        tuning_insert(t, job, &study, &authority);
    study_fini(&study);
    job_resource_show(job, &(struct progress){STAGE_STARTING});
    return ok;
}

bool tuning_job_cancel(struct txn *t, const char *name, struct err *err)
{
    json_t *job = resource_get(t, name, err);
    bool exists = job != NULL, has_ended = json_object_get(job, "endTime") != NULL;
    json_decref(job);
    if (!exists || has_ended)
        return exists && err_set(err, ERR_FAILED_PRECONDITION,
                                 "the tuning job %s has already ended", path_name(name));
    struct tuning u;
    size_t wanted;
    bool ok = tuning_load(t, name, &u, err);
    tuning_close(&u, ERR_CANCELLED, "The tuning job was cancelled.");
    ok = ok && tuning_review(t, &u, &wanted, err) && tuning_save(t, &u, err);
    tuning_fini(&u);
    return ok;
}

bool tuning_job_forget(struct txn *t, const json_t *job, struct err *err)
{
    if (!job_resource_forget(t, job, err))
        return false;
    const json_t *trials = json_object_get(job, "trials");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const char *name = json_get_string(json_array_get(trials, i), "customJob");
        logs_delete(t, path_name(name));
        resource_delete(t, name);
    }
    return true;
}

void tuning_job_add_measurements(struct txn *t, json_t *job)
{
    struct cursor c = sql_query(t, "SELECT trial, measurements FROM trial_jobs WHERE tuning = ?",
                                sql_text(json_get_string(job, "name")));
    while (cursor_next(&c)) {
        json_t *trial =
            json_array_get(json_object_get(job, "trials"), (size_t)cursor_int(&c, 0) - 1);
        json_t *measurements = cursor_new_json(&c, 1);
        if (!measurements) {
            json_t *all = trial_job_reports(t, trial);
            measurements = measurements_thin(all, trial_job_most_measurements(job));
            json_decref(all);
        }
        if (json_array_size(measurements))
            json_object_set(trial, "measurements", measurements);
        json_decref(measurements);
    }
}
