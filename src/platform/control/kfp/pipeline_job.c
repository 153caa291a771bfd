#include "platform/control/kfp/pipeline_job.h"

#include <stdio.h>

#include "platform/control/job_checks.h"
#include "platform/control/job_priority.h"
#include "platform/control/kfp/arguments.h"
#include "platform/control/kfp/run.h"
#include "platform/control/kfp/step/seat.h"
#include "platform/control/kfp/task.h"
#include "platform/control/stalls.h"
#include "platform/db/resources.h"

static bool check_steps(const struct kfp_spec *spec, struct err *err)
{
    json_t *checked = json_object();
    bool ok = true;
    for (uint32_t i = 0; ok && i < spec->component_names.count; i++) {
        const struct kfp_component *dag = &spec->components[i];
        for (uint32_t j = 0; ok && j < dag->task_names.count; j++) {
            const struct kfp_component *c = dag->tasks[j].component;
            ok = !c->executor || json_object_get(checked, c->name) ||
                 step_check(c->definition, c->executor, err) || kfp_plan_blame(&dag->tasks[j], err);
            json_object_set(checked, c->name, json_true());
        }
    }
    json_decref(checked);
    return ok;
}

static bool check_root(struct txn *t, const struct project *project, const json_t *job,
                       struct err *err)
{
    const char *root = kfp_run_root(job);
    return (*root ? job_check_uri(t, project, root, false, err)
                  : err_set(err, ERR_INVALID_ARGUMENT,
                            "it is missing, and the pipeline has no defaultPipelineRoot")) ||
           err_wrap(err, "runtimeConfig.gcsOutputDirectory");
}

/* Returns the values that the run begins with. */
static json_t *examine(struct txn *t, const struct project *project, const char *location,
                       const json_t *job, struct err *err)
{
    const json_t *json = json_object_get(job, "pipelineSpec");
    if (json_object_size(json) == 0) {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "a pipeline job needs a pipelineSpec or a templateUri");
        return NULL;
    }
    int priority;
    struct kfp_spec *spec = kfp_spec_parse(json, err);
    bool ok = ((spec && check_steps(spec, err)) || err_wrap(err, "pipelineSpec")) &&
              job_priority_read(job, &priority, err) && stalls_check_labels(job, err) &&
              check_root(t, project, job, err) && seat_check_run(t, location, job, err);
    json_t *arguments =
        ok ? arguments_read(t, location, json_object_get(job, "runtimeConfig"), spec, err) : NULL;
    kfp_spec_free(spec);
    return arguments;
}

bool pipeline_job_check(struct txn *t, const struct project *project, const char *location,
                        const json_t *job, struct err *err)
{
    json_t *arguments = examine(t, project, location, job, err);
    bool ok = arguments != NULL;
    json_decref(arguments);
    return ok;
}

static bool begin(struct txn *t, const struct workload *authority, json_t *job,
                  const json_t *arguments, struct err *err)
{
    struct kfp_run run = {.authority = *authority, .task_count = 1};
    snprintf(run.name, sizeof run.name, "%s", json_get_string(job, "name"));
    kfp_run_insert(t, &run);
    struct kfp_task root = {
        .run = run.id, .dag = "", .name = "", .iteration = -1, .key = "", .kind = KFP_DAG};
    root.title = path_name(run.name);
    kfp_values_put(t, kfp_task_insert(t, &root), KFP_INPUT, arguments);
    kfp_run_show(job, "PENDING", NULL);
    struct step_run facts = kfp_run_for_steps(&run, job);
    json_t *contexts = steps_record_run(t, &facts, kfp_values_of(arguments, KFP_PARAMETERS), err);
    return json_object_set_new(job, "jobDetail", contexts) == 0;
}

bool pipeline_job_admit(struct control *control, struct txn *t, const struct submitter *by,
                        json_t *job, struct err *err)
{
    struct workload authority = {0};
    json_t *arguments = examine(t, by->project, json_get_string(job, "name"), job, err);
    bool ok = arguments && job_priority_allow(t, by, job, err) &&
              workload_authorise(control_yard(control), t, by,
                                 json_get_string(job, "serviceAccount"), &authority, err) &&
              begin(t, &authority, job, arguments, err);
    json_decref(arguments);
    return ok;
}

bool pipeline_job_submit(struct txn *t, const struct workload *authority, json_t *job,
                         struct err *err)
{
    json_t *arguments = examine(t, &authority->project, json_get_string(job, "name"), job, err);
    bool ok = arguments && resource_insert(t, job, err) &&
              begin(t, authority, job, arguments, err) && resource_update(t, job, err);
    json_decref(arguments);
    return ok;
}

/* Tasks that wait are cancelled as their turns come, and a DAG or a loop ends with its children. */
bool pipeline_job_cancel(struct txn *t, json_t *job, struct err *err)
{
    const char *name = json_get_string(job, "name");
    struct kfp_run run;
    if (json_object_get(job, "endTime"))
        return err_set(err, ERR_FAILED_PRECONDITION, "the pipeline job %s has already ended",
                       path_name(name));
    if (!kfp_run_load(t, name, &run, err))
        return false;
    if (run.is_cancelled)
        return true;
    run.is_cancelled = true;
    kfp_run_save(t, &run);
    sql_run(t,
            "UPDATE kfp_tasks SET due = 1 "
            "WHERE run = ? AND kind = 'step' AND state IN ('ready', 'running')",
            sql_int(run.id));
    kfp_run_show(job, "CANCELLING", NULL);
    return resource_update(t, job, err);
}

/* Its tasks go with the resource. */
bool pipeline_job_forget(struct txn *t, const json_t *job, struct err *err)
{
    const char *name = json_get_string(job, "name");
    if (!json_object_get(job, "endTime"))
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the pipeline job %s has not ended; cancel it, and delete it once it has",
                       path_name(name));
    steps_forget(t, name);
    return true;
}
