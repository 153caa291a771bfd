/* BatchPredictionJobs, as the API has them. What one means is in control/batch/batch_job.h. */
#include "platform/api/rpc/kind.h"
#include "platform/control/batch/batch_job.h"
#include "platform/control/job_resource.h"

static bool admit(const struct rpc *rpc, struct txn *t, json_t *job, struct err *err)
{
    const struct call *call = rpc->call;
    struct submitter by = {&call->project, call->platform->access, &call->caller};
    return batch_job_admit(call->platform->control, t, &by, job, err);
}

static json_t *cancel(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "name"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    bool ok = job_resource_cancel(t, &batch_job_kind, name.text, err);
    return kind_commit(rpc, t, ok ? json_object() : NULL, err);
}

static const struct kind kind = {
    .collection = "batchPredictionJobs",
    .type = VERTEX "BatchPredictionJob",
    .rules = batch_job_rules,
    .wakes_control = true,
    .admit = admit,
    .forget = job_resource_forget,
    .hold_until_us = kind_hold_job,
};

#define JOBS VERTEX "JobService/"
#define MAY "aiplatform.batchPredictionJobs."

static const struct rpc_method methods[] = {
    {JOBS "CreateBatchPredictionJob", MAY "create", standard_create, standard_rules},
    {JOBS "GetBatchPredictionJob", MAY "get", standard_get, standard_rules,
     "Under `exec --ephemeral` the answer waits, as for a CustomJob."},
    {JOBS "ListBatchPredictionJobs", MAY "list", standard_list, standard_rules},
    {JOBS "CancelBatchPredictionJob", MAY "cancel", cancel, standard_rules,
     "The shards that are done stay."},
    {JOBS "DeleteBatchPredictionJob", MAY "delete", standard_delete, standard_rules,
     "Only one that has ended. Its logs go with it, and its output stays."},
    {NULL},
};

const struct rpc_service batch_job_service = {"Batch prediction", methods, &kind};
