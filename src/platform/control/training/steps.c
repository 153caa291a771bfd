#include "platform/control/training/steps.h"

#include <stdio.h>

#include "base/log.h"
#include "platform/control/attempt.h"
#include "platform/control/custom_job.h"
#include "platform/control/image_pins.h"
#include "platform/control/job_plan.h"
#include "platform/db/resources.h"

static const json_t *step_at(const struct pipeline_progress *p, size_t index)
{
    return json_array_get(json_object_get(p->plan, "steps"), index);
}

static bool is_training(const json_t *step)
{
    return strcmp(json_get_string(step, "step"), "train") == 0;
}

static json_t *new_job(const struct pipeline_progress *p, const json_t *step)
{
    const char *pipeline = json_get_string(p->pipeline, "name");
    const char *word = json_get_string(step, "step");
    json_t *labels = json_pack("{ss ss}", PIPELINE_LABEL, path_name(pipeline), STEP_LABEL, word);
    json_object_update_missing(labels, json_object_get(p->pipeline, "labels"));
    return json_pack(
        "{so so so sO}", "name",
        json_sprintf("%s/customJobs/%s", pipeline_location(pipeline).text, resource_new_id().text),
        "displayName",
        json_sprintf("%s-%s", json_get_string(p->pipeline, "displayName"),
                     is_training(step) ? "custom-job" : word),
        "labels", labels, "jobSpec", json_object_get(step, "jobSpec"));
}

/* Nobody reads the log of a job that succeeds on an ephemeral server. */
static void warn(const struct yard *yard, struct txn *t, const struct workload *w,
                 const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        workload_say(t, w, SEVERITY_WARNING, "%s", text);
        if (yard->site.is_ephemeral)
            log_warning("%s", text);
    }
}

bool steps_begin_next(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                      struct err *err)
{
    const json_t *step = step_at(p, p->jobs_begun++);
    json_t *job = new_job(p, step);
    struct workload w = p->authority;
    bool ok = resource_insert(t, job, err) && custom_job_enqueue(yard, t, &w, job, err) &&
              resource_update(t, job, err);
    snprintf(p->job, sizeof p->job, "%s", json_get_string(job, "name"));
    snprintf(p->job_state, sizeof p->job_state, "%s", json_get_string(job, "state"));
    json_decref(job);
    if (!ok)
        return err_wrap(err, "cannot submit the job to %s", json_get_string(step, "step"));
    warn(yard, t, &w, json_object_get(step, "warnings"));
    if (is_training(step))
        json_object_set_new(p->pipeline, "trainingTaskMetadata",
                            json_pack("{ss}", "backingCustomJob", p->job));
    return true;
}

static void note_provenance(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                            const json_t *job)
{
    struct worker_pool primary = job_pool(json_object_get(job, "jobSpec"), 0);
    json_t *provenance = json_object_get(p->plan, "provenance");
    json_object_set(provenance, "job", json_object_get(job, "name"));
    json_object_set(
        provenance, "image",
        json_object_get(primary.task, primary.package ? "executorImageUri" : "imageUri"));
    image_pins_note(t, provenance);
    struct workload w;
    if (!workload_find(t, yard->kinds, workload_id_of_job(t, path_name(p->job)), &w))
        return;
    json_t *details = attempts_describe(t, &w), *packages = json_object_get(details, "packages");
    if (json_object_size(packages))
        json_object_set(provenance, "packages", packages);
    json_decref(details);
}

static bool go_on(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                  const json_t *job, struct err *err)
{
    if (is_training(step_at(p, p->jobs_begun - 1)))
        note_provenance(yard, t, p, job);
    if (step_at(p, p->jobs_begun))
        return steps_begin_next(yard, t, p, err) && pipeline_save(t, p, err);
    p->job[0] = '\0';
    return json_object_get(p->plan, "model") ? pipeline_save(t, p, err)
                                             : pipeline_end(t, p, 0, NULL, err);
}

static bool pass_on_failure(struct txn *t, struct pipeline_progress *p, const json_t *error,
                            struct err *err)
{
    const char *step = json_get_string(step_at(p, p->jobs_begun - 1), "step");
    json_t *message = json_sprintf(
        "The job %s, which was to %s the %s, did not succeed. %s", path_name(p->job), step,
        strcmp(step, "split") ? "model" : "dataset", json_get_string(error, "message"));
    bool ok = pipeline_end(t, p, (enum err_code)json_get_count(error, "code"),
                           json_string_value(message), err);
    json_decref(message);
    return ok;
}

/* Once it has started, a pipeline is RUNNING also between its jobs. */
static void show(struct pipeline_progress *p, const json_t *job)
{
    snprintf(p->job_state, sizeof p->job_state, "%s", json_get_string(job, "state"));
    if (!json_object_get(p->pipeline, "startTime"))
        json_object_set(p->pipeline, "startTime", json_object_get(job, "startTime"));
    bool is_queued = strcmp(p->job_state, "JOB_STATE_QUEUED") == 0;
    pipeline_set_state(p->pipeline, p->is_cancelled                             ? "CANCELLING"
                                    : json_object_get(p->pipeline, "startTime") ? "RUNNING"
                                    : is_queued                                 ? "QUEUED"
                                                                                : "PENDING");
}

bool steps_follow(const struct yard *yard, struct txn *t, struct pipeline_progress *p,
                  struct err *err)
{
    json_t *job = *p->job ? resource_get(t, p->job, err) : NULL;
    const json_t *error = json_object_get(job, "error");
    if (job)
        show(p, job);
    bool ok;
    if (job && !json_object_get(job, "endTime"))
        ok = pipeline_save(t, p, err);
    else if (p->is_cancelled)
        ok = pipeline_end(t, p, ERR_CANCELLED, "The training pipeline was cancelled.", err);
    else if (!job)
        ok = err_wrap(err, "the pipeline's job was deleted");
    else
        ok = error ? pass_on_failure(t, p, error, err) : go_on(yard, t, p, job, err);
    json_decref(job);
    return ok;
}
