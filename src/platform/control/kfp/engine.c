/* Decides whether a task starts, and what follows from its end. */
#include "platform/control/kfp/engine.h"

#include "base/clock.h"
#include "base/timestamp.h"
#include "platform/control/kfp/dataflow.h"
#include "platform/control/kfp/expression.h"
#include "platform/db/resources.h"

#define TURN_SECONDS 0.02 /* then other runs, the queue and the API get the database */

const struct kfp_plan *kfp_engine_plan(const struct kfp_engine *e, const struct kfp_task *task)
{
    return task->parent ? kfp_component_task(kfp_spec_component(e->spec, task->dag), task->name)
                        : &e->spec->root;
}

static void halt_if_failing_fast(struct kfp_engine *e)
{
    const char *policy = json_get_string(json_object_get(e->job, "runtimeConfig"), "failurePolicy");
    if (e->run.is_halted || strcmp(policy, "PIPELINE_FAILURE_POLICY_FAIL_FAST") != 0)
        return;
    e->run.is_halted = true;
    sql_run(e->t, "UPDATE kfp_tasks SET due = 1 WHERE run = ? AND state = 'ready' AND due = 0",
            sql_int(e->run.id));
}

void kfp_engine_end(struct kfp_engine *e, struct kfp_task *task, enum kfp_state state,
                    const struct err *cause)
{
    task->state = state;
    task->due_us = 0;
    task->end_time_us = timestamp_now();
    task->code = state >= KFP_FAILED ? cause->code : 0;
    task->message = cause ? arena_copy(&e->arena, slice_of(cause->message)).data : "";
    if (task->code && !task->culprit)
        task->culprit = task->id;
    kfp_task_save(e->t, task);
    if (state == KFP_FAILED)
        halt_if_failing_fast(e);
    if (task->parent)
        kfp_branch_release(e, task);
    else
        e->has_ended = true;
}

bool kfp_engine_bar(struct kfp_engine *e, struct kfp_task *task)
{
    static const struct err cancelled = {ERR_CANCELLED, "The run was cancelled."};
    static const struct err halted = {ERR_CANCELLED,
                                      "Another task has failed, and the run fails fast."};
    bool is_halted = e->run.is_halted && !task->is_spared && task->attempts == 0;
    if (e->run.is_cancelled || is_halted)
        kfp_engine_end(e, task, KFP_CANCELLED, e->run.is_cancelled ? &cancelled : &halted);
    return e->run.is_cancelled || is_halted;
}

static bool check_upstream(struct kfp_engine *e, const struct kfp_task *task,
                           const struct kfp_plan *plan, struct err *why)
{
    for (const struct kfp_link *link = plan->upstream; link; link = link->next) {
        struct kfp_task upstream;
        int64_t id = kfp_task_find(e->t, task->run, task->parent, link->task->name);
        if (kfp_task_load(e->t, &e->arena, id, &upstream) && !kfp_task_has_succeeded(&upstream))
            return err_set(why, ERR_ABORTED, "It waited for %s, which %s.", upstream.key,
                           upstream.state == KFP_FAILED      ? "failed"
                           : upstream.state == KFP_CANCELLED ? "was cancelled"
                                                             : "was not triggered");
    }
    return true;
}

/* An input that has no value is null to a condition. */
static bool test_condition(const struct kfp_plan *plan, const json_t *inputs, bool *holds,
                           struct err *err)
{
    json_t *parameters = json_copy(kfp_values_of(inputs, KFP_PARAMETERS));
    for (const struct kfp_wire *wire = plan->inputs; wire; wire = wire->next)
        if (wire->channel == KFP_PARAMETERS && !json_object_get(parameters, wire->name))
            json_object_set(parameters, wire->name, json_null());
    bool ok = expression_test(plan->condition, parameters, holds, err);
    json_decref(parameters);
    return ok || err_wrap(err, "its condition");
}

/* Stores the inputs of a DAG's task if it is to run, and otherwise ends it. */
static bool supply(struct kfp_engine *e, struct kfp_task *task, const struct kfp_plan *plan)
{
    struct err why;
    struct kfp_task dag;
    if (!kfp_task_load(e->t, &e->arena, task->parent, &dag))
        return false;
    json_t *inputs = dataflow_inputs(e->t, e->run.name, &dag, plan, &why);
    bool holds = true;
    bool ok = inputs && (!plan->condition || test_condition(plan, inputs, &holds, &why));
    if (!ok) {
        kfp_engine_end(e, task, KFP_FAILED, &why);
    } else if (!holds) {
        err_format(&why, ERR_ABORTED, "Its condition is false: %s", plan->condition);
        kfp_engine_end(e, task, KFP_NOT_TRIGGERED, &why);
    } else {
        if (!plan->component->executor)
            dataflow_add_defaults(inputs, plan->component);
        kfp_values_put(e->t, task->id, KFP_INPUT, inputs);
    }
    json_decref(inputs);
    return ok && holds;
}

/* The root and an iteration got their inputs when they were added. */
static void trigger(struct kfp_engine *e, struct kfp_task *task)
{
    const struct kfp_plan *plan = kfp_engine_plan(e, task);
    bool is_in_dag = task->parent && task->iteration < 0;
    struct err why;
    if (is_in_dag && !plan->ignores_failure && !e->run.is_cancelled &&
        !check_upstream(e, task, plan, &why)) {
        kfp_engine_end(e, task, KFP_NOT_TRIGGERED, &why);
        return;
    }
    if (kfp_engine_bar(e, task) || (is_in_dag && !supply(e, task, plan)))
        return;
    if (task->kind == KFP_STEP)
        kfp_leaf_launch(e, task);
    else
        kfp_branch_open(e, task);
}

static bool attend(struct kfp_engine *e, struct kfp_task *task, struct err *err)
{
    task->due_us = 0;
    if (task->state == KFP_WAITING)
        trigger(e, task);
    else if (task->state == KFP_READY)
        kfp_leaf_launch(e, task);
    else if (task->state != KFP_RUNNING)
        kfp_task_save(e->t, task);
    else if (task->kind == KFP_STEP)
        return kfp_leaf_follow(e, task, err);
    else
        kfp_branch_close(e, task);
    return true;
}

static void take_news(struct kfp_engine *e)
{
    for (int64_t step; (step = steps_take_news(e->t, e->run.name));)
        sql_run(e->t,
                "UPDATE kfp_tasks SET due = 1 WHERE state = 'running' AND "
                "id = (SELECT task FROM kfp_attempts WHERE step = ?)",
                sql_int(step));
}

static bool next_due(struct kfp_engine *e, struct kfp_task *task)
{
    struct cursor c = sql_query(e->t,
                                "SELECT id FROM kfp_tasks WHERE run = ? AND due > 0 AND due <= ? "
                                "ORDER BY due, id LIMIT 1",
                                sql_int(e->run.id), sql_int(timestamp_now()));
    return cursor_next(&c) && kfp_task_load(e->t, &e->arena, cursor_int(&c, 0), task);
}

static bool show_start(struct kfp_engine *e, struct err *err)
{
    json_t *job = resource_get(e->t, e->run.name, err);
    if (job)
        kfp_run_show(job, "RUNNING", "startTime");
    bool ok = job && resource_update(e->t, job, err);
    json_decref(job);
    return ok;
}

static bool show_end(struct kfp_engine *e, const struct kfp_task *root, struct err *err)
{
    json_t *job = resource_get(e->t, e->run.name, err);
    if (!job)
        return false;
    kfp_run_show(job, kfp_state_name(root->state), "endTime");
    if (root->code)
        json_object_set_new(job, "error", kfp_task_error(root));
    enum step_state state = root->state == KFP_SUCCEEDED ? STEP_SUCCEEDED
                            : root->state == KFP_FAILED  ? STEP_FAILED
                                                         : STEP_CANCELLED;
    json_t *outputs = kfp_values_get(e->t, root->id, KFP_OUTPUT);
    bool ok = resource_update(e->t, job, err) &&
              (steps_record_run_end(e->t, e->run.name, state, outputs, err) ||
               err->code == ERR_NOT_FOUND);
    json_decref(outputs);
    json_decref(job);
    return ok;
}

bool kfp_engine_advance(struct kfp_engine *e, struct err *err)
{
    double deadline = clock_seconds() + TURN_SECONDS;
    take_news(e);
    struct kfp_task task;
    while (!e->has_ended && next_due(e, &task)) {
        bool is_start = !task.parent && task.state == KFP_WAITING && !e->run.is_cancelled;
        if ((is_start && !show_start(e, err)) || !attend(e, &task, err) ||
            (e->has_ended && !show_end(e, &task, err)))
            return false;
        if (clock_seconds() > deadline)
            break;
    }
    kfp_run_save(e->t, &e->run);
    return true;
}
