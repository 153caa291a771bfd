#include "platform/control/job_resource.h"

#include "base/timestamp.h"

static const char *const states[] = {
    [STAGE_QUEUED] = "JOB_STATE_QUEUED",   [STAGE_STARTING] = "JOB_STATE_PENDING",
    [STAGE_RUNNING] = "JOB_STATE_RUNNING", [STAGE_CANCELLING] = "JOB_STATE_CANCELLING",
    [STAGE_ENDED] = "JOB_STATE_SUCCEEDED",
};

static void set_time(json_t *job, const char *key, int64_t time_us)
{
    json_object_set_new(job, key, json_string(timestamp_format(time_us).text));
}

void job_resource_show(json_t *job, const struct progress *progress)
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

bool job_resource_cancel(struct txn *t, const struct workload_kind *kind, const char *name,
                         struct err *err)
{
    struct workload w;
    if (!workload_find(t, (const struct workload_kind *[]){kind, NULL},
                       workload_id_of_job(t, path_name(name)), &w) ||
        strcmp(w.owner, name) != 0)
        return err_set(err, ERR_NOT_FOUND, "%s does not exist", name);
    if (w.phase == WORKLOAD_ENDED)
        return err_set(err, ERR_FAILED_PRECONDITION, "the job %s has already ended", w.job_id);
    return workload_cancel(t, &w, err);
}

/* Its workload goes with the resource. */
bool job_resource_forget(struct txn *t, const json_t *job, struct err *err)
{
    const char *id = path_name(json_get_string(job, "name"));
    if (!json_object_get(job, "endTime"))
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the job %s has not ended; cancel it, and delete it once it has", id);
    logs_delete(t, id);
    return true;
}
