/* PipelineJobs, as the API has them. What one means is in control/kfp/. */
#include "platform/api/rpc/pipeline_jobs.h"

#include "platform/api/own_api.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/operations.h"
#include "platform/control/kfp/pipeline_job.h"
#include "platform/control/kfp/report.h"
#include "platform/db/resources.h"

#define MAX_BATCH 32
#define POOL_DETAIL "runtimeConfig.defaultRuntime.persistentResourceRuntimeDetail."
#define WAITS "a step waits its turn in the pool, however long that takes"
#define NO_VPC "steps use the network of the server's machine, and there is no VPC"

static const struct field_rule rules[] = {
    {"displayName", HONOURED},
    {"labels", HONOURED, "its jobs get them too"},
    {"pipelineSpec", HONOURED, "[KFP v2's](pipelines.md)"},
    {"templateUri", HONOURED, "read if there is no `pipelineSpec`, and then only from `gs://`"},
    {"runtimeConfig", HONOURED},
    {POOL_DETAIL "taskResourceUnavailableWaitTimeMs", HARMLESS, WAITS},
    {POOL_DETAIL "taskResourceUnavailableTimeoutBehavior", HARMLESS, WAITS},
    {"serviceAccount", HONOURED},
    {"preflightValidations", HARMLESS, "every pipeline is checked before it is accepted"},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {"network", REFUSED, NO_VPC},
    {"reservedIpRanges", REFUSED, NO_VPC},
    {"pscInterfaceConfig", REFUSED, NO_VPC},
    {NULL},
};

static const struct field_rule request_rules[] = {
    {"parent", HONOURED},
    {"pipelineJobId", HONOURED},
    {"names", HONOURED},
    {NULL},
};

static bool admit(const struct rpc *rpc, struct txn *t, json_t *job, struct err *err)
{
    const struct call *call = rpc->call;
    struct submitter by = {&call->project, call->platform->access, &call->caller};
    return pipeline_job_admit(call->platform->control, t, &by, job, err);
}

bool pipeline_job_prepare(struct call *call, const char *location, json_t *job, struct err *err)
{
    const struct project project = call->project;
    const char *template = json_get_string(job, "templateUri");
    return call_allow(call, slice_of(project.id), "aiplatform.customJobs.create", location, err) &&
           (!*template ||
            call_allow(call, slice_of(project.id), "storage.objects.get", template, err)) &&
           pipeline_job_fetch_template(call->platform->buckets, &project, job, err);
}

static json_t *create(struct rpc *rpc, struct err *err)
{
    struct name parent;
    bool ok = kind_allow_parent(rpc, ONE_REGION, &parent, err) &&
              pipeline_job_prepare(rpc->call, parent.text, rpc->resource, err);
    return ok ? standard_create(rpc, err) : NULL;
}

static json_t *get(struct rpc *rpc, struct err *err)
{
    json_t *job = standard_get(rpc, err);
    if (!job)
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *details =
        own_end_read(t, kfp_report_details(t, json_get_string(job, "name"), err), err);
    if (json_object_set_new(json_object_get(job, "jobDetail"), "taskDetails", details) == 0)
        return job;
    json_decref(job);
    return NULL;
}

static json_t *cancel(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "name"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *job = resource_get(t, name.text, err);
    bool ok = job && pipeline_job_cancel(t, job, err);
    json_decref(job);
    return kind_commit(rpc, t, ok ? json_object() : NULL, err);
}

typedef bool batch_action(struct txn *t, json_t *job, struct err *err);

/* Fills in `names`, and `count` of them. */
static bool allow_batch(struct rpc *rpc, struct name *parent, struct name names[MAX_BATCH],
                        size_t *count, struct err *err)
{
    const json_t *texts = json_object_get(rpc->request, "names");
    struct buf ids = BUF_WITH_LIMIT(MAX_BATCH * (NAME_MAX_ID_BYTES + 2));
    *count = json_array_size(texts);
    bool ok =
        kind_allow_parent(rpc, ONE_REGION, parent, err) &&
        (*count <= MAX_BATCH || err_set(err, ERR_INVALID_ARGUMENT,
                                        "names has %zu, and the limit is %d", *count, MAX_BATCH));
    for (size_t i = 0; ok && i < *count; i++) {
        ok = kind_allow(rpc, json_string_value(json_array_get(texts, i)), ONE_REGION, &names[i],
                        err) &&
             (strcmp(name_of_location(rpc->call, &names[i]).text, parent->text) == 0 ||
              err_set(err, ERR_INVALID_ARGUMENT, "%s is not in %s", names[i].text, parent->text));
        if (ok)
            buf_printf(&ids, "%s%s", i ? ", " : "", path_name(names[i].text));
    }
    rpc->call->resource = ok ? parent->text : rpc->call->resource;
    rpc->call->detail = call_format(rpc->call, "%s", buf_string(&ids));
    buf_fini(&ids);
    return ok;
}

/* All or none. The operation is stored, so the jobs in it go without their specs. */
static json_t *batch(struct rpc *rpc, batch_action *act, struct err *err)
{
    struct name parent, names[MAX_BATCH];
    size_t count;
    if (!allow_batch(rpc, &parent, names, &count, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *jobs = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *job = resource_get(t, names[i].text, err);
        ok = job && act(t, job, err);
        json_object_del(job, "pipelineSpec");
        json_array_append_new(jobs, job);
    }
    json_t *operation =
        ok ? operation_add_done(rpc, t, &parent, json_pack("{sO}", "pipelineJobs", jobs), err)
           : NULL;
    json_decref(jobs);
    return kind_commit(rpc, t, operation, err);
}

static bool cancel_unless_ended(struct txn *t, json_t *job, struct err *err)
{
    return json_object_get(job, "endTime") || pipeline_job_cancel(t, job, err);
}

static bool delete_job(struct txn *t, json_t *job, struct err *err)
{
    if (!pipeline_job_forget(t, job, err))
        return false;
    resource_delete(t, json_get_string(job, "name"));
    return true;
}

static json_t *batch_cancel(struct rpc *rpc, struct err *err)
{
    return batch(rpc, cancel_unless_ended, err);
}

static json_t *batch_delete(struct rpc *rpc, struct err *err)
{
    return batch(rpc, delete_job, err);
}

static const struct kind kind = {
    .collection = "pipelineJobs",
    .type = VERTEX "PipelineJob",
    .rules = rules,
    .wakes_control = true,
    .admit = admit,
    .forget = pipeline_job_forget,
    .hold_until_us = kind_hold_job,
};

#define PIPELINES VERTEX "PipelineService/"
#define MAY "aiplatform.pipelineJobs."

static const struct rpc_method methods[] = {
    {PIPELINES "CreatePipelineJob", MAY "create", create, request_rules,
     "The caller must also be allowed to create its jobs and to read its template."},
    {PIPELINES "GetPipelineJob", MAY "get", get, standard_rules,
     "Under `exec --ephemeral` the answer waits, as for a custom job."},
    {PIPELINES "ListPipelineJobs", MAY "list", standard_list, standard_rules,
     "Without `jobDetail.taskDetails`."},
    {PIPELINES "CancelPipelineJob", MAY "cancel", cancel, standard_rules},
    {PIPELINES "BatchCancelPipelineJobs", MAY "cancel", batch_cancel, request_rules,
     "Up to 32. Those that have ended are left as they are."},
    {PIPELINES "DeletePipelineJob", MAY "delete", standard_delete, standard_rules,
     "Only one that has ended. Its jobs, its files and its metadata stay."},
    {PIPELINES "BatchDeletePipelineJobs", MAY "delete", batch_delete, request_rules,
     "Up to 32, and all or none."},
    {NULL},
};

const struct rpc_service pipeline_job_service = {"Pipeline jobs", methods, &kind};
