/* The tasks that are steps: their turns, their attempts and the waits between those. */
#include <math.h>

#include "base/timestamp.h"
#include "platform/control/kfp/dataflow.h"
#include "platform/control/kfp/engine.h"

static void give_turn(struct kfp_engine *e)
{
    sql_run(e->t,
            "UPDATE kfp_tasks SET due = 1 WHERE id = (SELECT min(id) FROM kfp_tasks "
            "INDEXED BY kfp_tasks_ready WHERE run = ? AND state = 'ready' AND due = 0)",
            sql_int(e->run.id));
}

static void start_attempt(struct kfp_engine *e, struct kfp_task *task, const struct kfp_plan *plan,
                          const json_t *inputs)
{
    struct step_run run = kfp_run_for_steps(&e->run, e->job);
    struct step_wish wish = {
        .key = task->key,
        .attempt = (int)task->attempts,
        .name = task->name,
        .task_id = task->id,
        .component = plan->component->definition,
        .executor = plan->component->executor,
        .inputs = inputs,
        .uses_cache = plan->uses_cache,
        .cache_key = plan->cache_key,
    };
    sql_run(e->t, "INSERT INTO kfp_attempts VALUES (?, ?)",
            sql_int(step_start(e->yard, e->t, &run, &wish)), sql_int(task->id));
    e->run.steps_under_way++;
    task->state = KFP_RUNNING;
    if (task->attempts++ == 0)
        task->start_time_us = timestamp_now();
    kfp_task_save(e->t, task);
}

/* Returns false if the task has ended instead. */
static bool launch(struct kfp_engine *e, struct kfp_task *task)
{
    if (kfp_engine_bar(e, task))
        return false;
    if (e->run.steps_under_way >= KFP_MAX_STEPS_AT_ONCE) {
        task->state = KFP_READY;
        kfp_task_save(e->t, task);
        return true;
    }
    const struct kfp_plan *plan = kfp_engine_plan(e, task);
    struct err why;
    json_t *inputs = dataflow_step_inputs(e->t, task, plan, &why);
    if (!inputs) {
        kfp_engine_end(e, task, KFP_FAILED, &why);
        return false;
    }
    start_attempt(e, task, plan, inputs);
    json_decref(inputs);
    return true;
}

void kfp_leaf_launch(struct kfp_engine *e, struct kfp_task *task)
{
    if (!launch(e, task))
        give_turn(e);
}

/* Its own, or else those of the nearest task around it that has a policy. */
static struct kfp_retries retries_of(struct kfp_engine *e, struct kfp_task task)
{
    while (!kfp_engine_plan(e, &task)->retries.is_given &&
           kfp_task_load(e->t, &e->arena, task.parent, &task))
        continue;
    return kfp_engine_plan(e, &task)->retries;
}

static bool retry(struct kfp_engine *e, struct kfp_task *task)
{
    struct kfp_retries retries = retries_of(e, *task);
    if (e->run.is_cancelled || (uint64_t)task->attempts > retries.count)
        return false;
    double growth = fmin(pow(retries.factor, (double)(task->attempts - 1)), 1e18);
    double seconds = fmin(retries.first_seconds * growth, retries.longest_seconds);
    task->state = KFP_READY;
    task->due_us = timestamp_now() + (int64_t)(seconds * SECOND_US);
    kfp_task_save(e->t, task);
    return true;
}

static void conclude(struct kfp_engine *e, struct kfp_task *task, const struct step_status *status)
{
    e->run.steps_under_way--;
    give_turn(e);
    if (status->state == STEP_SUCCEEDED || status->state == STEP_CACHED) {
        kfp_values_put(e->t, task->id, KFP_OUTPUT, status->outputs);
        kfp_engine_end(e, task, status->state == STEP_CACHED ? KFP_CACHED : KFP_SUCCEEDED, NULL);
        return;
    }
    struct err cause;
    uint64_t code = json_get_count(status->error, "code");
    err_format(&cause, code ? (enum err_code)code : ERR_UNKNOWN, "%s",
               json_get_string(status->error, "message"));
    /* Whoever cancels a step's job does not want another. */
    if (cause.code == ERR_CANCELLED || !retry(e, task))
        kfp_engine_end(e, task, status->state == STEP_FAILED ? KFP_FAILED : KFP_CANCELLED, &cause);
}

bool kfp_leaf_follow(struct kfp_engine *e, struct kfp_task *task, struct err *err)
{
    int64_t step = kfp_task_last_step(e->t, task->id);
    if (e->run.is_cancelled && !step_cancel(e->t, step, err))
        return false;
    struct step_status status;
    bool ok = step_read(e->t, step, &status, err);
    if (ok && status.state >= STEP_SUCCEEDED)
        conclude(e, task, &status);
    else if (ok)
        kfp_task_save(e->t, task);
    step_status_fini(&status);
    return ok;
}
