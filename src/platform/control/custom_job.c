#include "platform/control/custom_job.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/attempt.h"
#include "platform/control/job_checks.h"
#include "platform/control/job_plan.h"
#include "platform/control/queue.h"

static const struct workload_kind *const only_jobs[] = {&custom_job_kind, NULL};

static const char *const states[] = {
    [STAGE_QUEUED] = "JOB_STATE_QUEUED",   [STAGE_STARTING] = "JOB_STATE_PENDING",
    [STAGE_RUNNING] = "JOB_STATE_RUNNING", [STAGE_CANCELLING] = "JOB_STATE_CANCELLING",
    [STAGE_ENDED] = "JOB_STATE_SUCCEEDED",
};

static void set_time(json_t *job, const char *key, int64_t time_us)
{
    json_object_set_new(job, key, json_string(timestamp_format(time_us).text));
}

static void show(json_t *job, const struct progress *progress)
{
    const char *state = states[progress->stage];
    if (progress->start_time_us && !json_object_get(job, "startTime"))
        set_time(job, "startTime", progress->start_time_us);
    if (progress->stage == STAGE_ENDED)
        set_time(job, "endTime", timestamp_now());
    if (progress->code) {
        state = progress->code == ERR_CANCELLED ? "JOB_STATE_CANCELLED" : "JOB_STATE_FAILED";
        json_object_set_new(job, "error",
                            json_pack("{si so}", "code", (int)progress->code, "message",
                                      json_of_slice(slice_of(progress->message))));
    }
    json_object_set_new(job, "state", json_string(state));
}

static void outline(const struct yard *yard, const json_t *job, struct roster *roster)
{
    job_plan_outline(&yard->policy, json_object_get(job, "jobSpec"), roster);
}

static bool complete(const struct yard *yard, const struct workload *w, const json_t *job,
                     const struct placement *placement, struct roster *roster, struct err *err)
{
    const json_t *spec = json_object_get(job, "jobSpec");
    return job_plan_make_folders(yard->site.buckets, &w->project, spec, err) &&
           job_plan_complete(w->owner, spec, placement, roster, err);
}

const struct workload_kind custom_job_kind = {"customJob", "aiplatform.customJobs.create", outline,
                                              complete, show};

static enum restart_rule restart_rule_of(const json_t *scheduling)
{
    if (json_is_true(json_object_get(scheduling, "disableRetries")))
        return RESTART_NEVER;
    return json_is_true(json_object_get(scheduling, "restartJobOnWorkerRestart"))
               ? RESTART_ON_FAILURE
               : RESTART_IF_INTERRUPTED;
}

/* Nobody reads the log of a job that succeeds on an ephemeral server. */
static void warn_of_accelerators(const struct workload *w, const json_t *spec)
{
    for (size_t i = 0; i < JOB_MAX_POOLS; i++) {
        struct worker_pool pool = job_pool(spec, i);
        if (pool.replica_count && pool.accelerator)
            log_warning("the job %s asks for %s, which is ignored: it runs on the CPU", w->job_id,
                        pool.accelerator);
    }
}

bool custom_job_enqueue(const struct yard *yard, struct txn *t, struct workload *w, json_t *job,
                        struct err *err)
{
    const json_t *spec = json_object_get(job, "jobSpec");
    w->kind = &custom_job_kind;
    w->restarts = restart_rule_of(json_object_get(spec, "scheduling"));
    snprintf(w->owner, sizeof w->owner, "%s", json_get_string(job, "name"));
    if (!job_check_timeout(spec, &w->timeout_us, err) ||
        !job_check(yard, t, &w->project, w->owner, spec, err))
        return false;

    struct roster roster = {0};
    outline(yard, job, &roster);
    bool ok = workload_enqueue(yard, t, &roster, w, err);
    roster_fini(&roster);
    if (!ok)
        return false;
    if (yard->site.is_ephemeral)
        warn_of_accelerators(w, spec);
    show(job, &(struct progress){STAGE_STARTING});
    return true;
}

bool custom_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                      json_t *job, struct err *err)
{
    const struct yard *yard = control_yard(control);
    const char *account = json_get_string(json_object_get(job, "jobSpec"), "serviceAccount");
    struct workload w = {0};
    return workload_authorise(yard, t, by, account, &w, err) &&
           custom_job_enqueue(yard, t, &w, job, err);
}

bool custom_job_cancel(struct txn *t, const char *name, struct err *err)
{
    struct workload w;
    if (!workload_find(t, only_jobs, workload_id_of_job(t, path_name(name)), &w) ||
        strcmp(w.owner, name) != 0)
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    if (w.phase == WORKLOAD_ENDED)
        return err_set(err, ERR_FAILED_PRECONDITION, "the job %s has already ended", w.job_id);
    return workload_cancel(t, &w, err);
}

bool custom_job_has_ended(const json_t *job)
{
    return json_object_get(job, "endTime") != NULL;
}

/* Its workload goes with the resource. */
bool custom_job_forget(struct txn *t, const json_t *job, struct err *err)
{
    const char *id = path_name(json_get_string(job, "name"));
    if (!custom_job_has_ended(job))
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the job %s has not ended; cancel it, and delete it once it has", id);
    logs_delete(t, id);
    return true;
}

json_t *custom_job_describe(const struct control *control, struct txn *t,
                            const struct project *project, const char *job_id, struct err *err)
{
    struct workload w;
    if (!workload_find(t, only_jobs, workload_id_of_job(t, job_id), &w) ||
        w.project.number != project->number) {
        err_format(err, ERR_NOT_FOUND, "the project %s has no job \"%s\"", project->id,
                   text_shown(slice_of(job_id)).text);
        return NULL;
    }
    json_t *details = json_pack("{ss ss}", "name", w.owner, "submitter", w.submitter);
    if (w.phase == WORKLOAD_WAITING)
        json_object_set_new(details, "waiting",
                            json_string(queue_explain(t, &control_yard(control)->policy, &w).text));
    json_object_update_new(details, attempts_describe(t, &w));
    return details;
}
