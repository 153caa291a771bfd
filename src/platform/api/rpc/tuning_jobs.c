/* HyperparameterTuningJobs, as the API has them. What one means is in control/tuning/. */
#include "platform/api/own_api.h"
#include "platform/api/rpc/kind.h"
#include "platform/control/tuning/study.h"
#include "platform/control/tuning/tuning_job.h"
#include "platform/db/resources.h"

#define RUN_JOBS "aiplatform.customJobs.create"

static const struct field_rule rules[] = {
    {"displayName", HONOURED},
    {"labels", HONOURED, "its trials' jobs get them too; `trainyard-seed` seeds the search"},
    STUDY_SPEC_RULES,
    {"maxTrialCount", HONOURED},
    {"parallelTrialCount", HONOURED},
    {"maxFailedTrialCount", HONOURED},
    {"trialJobSpec", HONOURED, "by the rules of a custom job's `jobSpec`"},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {NULL},
};

static bool admit(const struct rpc *rpc, struct txn *t, json_t *job, struct err *err)
{
    const struct call *call = rpc->call;
    struct submitter by = {&call->project, call->platform->access, &call->caller};
    if (!access_allows(by.access, t, by.caller, by.project->number, RUN_JOBS))
        return err_set(err, ERR_PERMISSION_DENIED,
                       "%s lacks the permission " RUN_JOBS ", which a tuning job's trials need",
                       call->caller.name);
    return tuning_job_admit(call->platform->control, t, &by, job, err);
}

/* It is read again, so that the trials and their measurements are of one moment. */
static json_t *get(struct rpc *rpc, struct err *err)
{
    json_t *bare = standard_get(rpc, err);
    if (!json_object_get(bare, "trials"))
        return bare;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *job = resource_get(t, json_get_string(bare, "name"), err);
    if (job)
        tuning_job_add_measurements(t, job);
    json_decref(bare);
    return own_end_read(t, job, err);
}

static json_t *cancel(struct rpc *rpc, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "name"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    return kind_commit(rpc, t, tuning_job_cancel(t, name.text, err) ? json_object() : NULL, err);
}

static const struct kind kind = {
    .collection = "hyperparameterTuningJobs",
    .type = VERTEX "HyperparameterTuningJob",
    .rules = rules,
    .wakes_control = true,
    .check = tuning_job_check,
    .admit = admit,
    .forget = tuning_job_forget,
    .hold_until_us = kind_hold_job,
};

#define JOBS VERTEX "JobService/"
#define MAY "aiplatform.hyperparameterTuningJobs."

static const struct rpc_method methods[] = {
    {JOBS "CreateHyperparameterTuningJob", MAY "create", standard_create, standard_rules,
     "The caller must also be allowed to create custom jobs."},
    {JOBS "GetHyperparameterTuningJob", MAY "get", get, standard_rules,
     "Under `exec --ephemeral` the answer waits, as for a custom job."},
    {JOBS "ListHyperparameterTuningJobs", MAY "list", standard_list, standard_rules,
     "Trials come without their `measurements`."},
    {JOBS "CancelHyperparameterTuningJob", MAY "cancel", cancel, standard_rules},
    {JOBS "DeleteHyperparameterTuningJob", MAY "delete", standard_delete, standard_rules,
     "Only one that has ended. Its trials' jobs and logs go with it, and their files stay."},
    {NULL},
};

const struct rpc_service tuning_job_service = {"Hyperparameter tuning jobs", methods, &kind};
