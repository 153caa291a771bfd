/* The tasks that have children: DAGs and loops. */
#include <inttypes.h>
#include <stdio.h>

#include "base/timestamp.h"
#include "platform/control/kfp/dataflow.h"
#include "platform/control/kfp/engine.h"
#include "platform/control/kfp/parameter.h"

static const char *join(struct arena *arena, const char *key, const char *name)
{
    size_t size = strlen(key) + strlen(name) + 2;
    char *joined = arena_alloc(arena, size);
    snprintf(joined, size, "%s%s%s", key, *key ? "/" : "", name);
    return joined;
}

static enum kfp_kind kind_of(const struct kfp_component *component)
{
    return component->executor ? KFP_STEP : KFP_DAG;
}

static int64_t window_of(const struct kfp_loop *loop)
{
    return (int64_t)(loop->parallelism ? MIN(loop->parallelism, KFP_MAX_STEPS_AT_ONCE)
                                       : KFP_MAX_STEPS_AT_ONCE);
}

static bool make_room(struct kfp_engine *e, struct kfp_task *task, size_t children, struct err *err)
{
    if (e->run.task_count + (int64_t)children > KFP_MAX_TASKS)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, "it takes the run past %d tasks",
                       KFP_MAX_TASKS);
    task->children = (int64_t)children;
    e->run.task_count += task->children;
    return true;
}

static bool add_tasks(struct kfp_engine *e, struct kfp_task *task, const struct kfp_component *dag,
                      struct err *err)
{
    if (!make_room(e, task, dag->task_names.count, err))
        return false;
    for (uint32_t i = 0; i < dag->task_names.count; i++) {
        const struct kfp_plan *plan = dag->order[i];
        struct kfp_task child = {
            .run = task->run,
            .parent = task->id,
            .dag = dag->name,
            .name = plan->name,
            .iteration = -1,
            .key = join(&e->arena, task->key, plan->name),
            .title = plan->title,
            .kind = plan->loop.item ? KFP_LOOP : kind_of(plan->component),
            .is_spared = task->is_spared || plan->ignores_failure,
            .blockers = (int64_t)plan->upstream_count,
        };
        kfp_task_insert(e->t, &child);
    }
    return true;
}

static json_t *items_of(struct kfp_engine *e, const struct kfp_task *task,
                        const struct kfp_loop *loop, struct err *err)
{
    if (loop->constants)
        return json_incref(loop->constants);
    json_t *input =
        kfp_value_get(e->t, (struct kfp_place){task->id, KFP_INPUT, loop->channel, loop->input});
    json_t *items = parameter_convert(input, "LIST");
    if (!items)
        err_format(err, ERR_INVALID_ARGUMENT, "it needs a list to loop over, and %s is %s",
                   loop->input, parameter_shown(input).text);
    json_decref(input);
    return items;
}

/* One beyond the window has a blocker, which the end of any other takes away. */
static void add_iteration(struct kfp_engine *e, const struct kfp_task *task,
                          const struct kfp_plan *plan, int64_t number, json_t *item)
{
    const struct kfp_loop *loop = &plan->loop;
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    struct kfp_task child = *task;
    child.parent = task->id;
    child.iteration = number;
    child.key = join(&e->arena, task->key, text);
    child.kind = kind_of(plan->component);
    child.blockers = number >= window_of(loop);
    struct kfp_place place = {kfp_task_insert(e->t, &child), KFP_INPUT, loop->channel, loop->item};
    json_t *value = loop->channel == KFP_ARTIFACTS ? json_pack("[O]", item) : json_incref(item);
    kfp_value_put(e->t, place, value);
    json_decref(value);
}

static bool add_iterations(struct kfp_engine *e, struct kfp_task *task, const struct kfp_plan *plan,
                           struct err *err)
{
    json_t *items = items_of(e, task, &plan->loop, err);
    size_t count = json_array_size(items);
    bool ok = items &&
              (count <= KFP_MAX_ITEMS ||
               err_set(err, ERR_RESOURCE_EXHAUSTED, "it has %zu items, and the limit is %d", count,
                       KFP_MAX_ITEMS)) &&
              make_room(e, task, count, err);
    for (size_t i = 0; ok && i < count; i++)
        add_iteration(e, task, plan, (int64_t)i, json_array_get(items, i));
    json_decref(items);
    return ok;
}

void kfp_branch_open(struct kfp_engine *e, struct kfp_task *task)
{
    const struct kfp_plan *plan = kfp_engine_plan(e, task);
    struct err why;
    task->state = KFP_RUNNING;
    task->start_time_us = timestamp_now();
    if (task->kind == KFP_LOOP ? !add_iterations(e, task, plan, &why)
                               : !add_tasks(e, task, plan->component, &why))
        kfp_engine_end(e, task, KFP_FAILED, &why);
    else if (task->children == 0)
        kfp_branch_close(e, task);
    else
        kfp_task_save(e->t, task);
}

void kfp_branch_release(struct kfp_engine *e, const struct kfp_task *ended)
{
    const struct kfp_plan *plan = kfp_engine_plan(e, ended);
    struct kfp_task parent;
    if (!kfp_task_load(e->t, &e->arena, ended->parent, &parent))
        return;
    if (parent.kind == KFP_LOOP)
        kfp_task_unblock(e->t, ended, ended->name, window_of(&plan->loop) + parent.children_ended);
    else
        for (const struct kfp_link *link = plan->downstream; link; link = link->next)
            kfp_task_unblock(e->t, ended, link->task->name, -1);
    if (++parent.children_ended == parent.children)
        parent.due_us = KFP_AT_ONCE;
    kfp_task_save(e->t, &parent);
}

/* Where the first failure among its children began, or else the first cancelling. */
static bool find_culprit(struct kfp_engine *e, const struct kfp_task *task,
                         struct kfp_task *culprit)
{
    struct cursor c = sql_query(e->t,
                                "SELECT c.id FROM kfp_tasks AS child "
                                "JOIN kfp_tasks AS c ON c.id = child.culprit "
                                "WHERE child.run = ? AND child.parent = ? "
                                "ORDER BY c.state != 'failed', c.end_time LIMIT 1",
                                sql_int(task->run), sql_int(task->id));
    return cursor_next(&c) && kfp_task_load(e->t, &e->arena, cursor_int(&c, 0), culprit);
}

static void end_like(struct kfp_engine *e, struct kfp_task *task, const struct kfp_task *culprit)
{
    struct err cause;
    err_format(&cause, culprit->code, "The task %s %s: %s", culprit->key,
               culprit->state == KFP_FAILED ? "failed" : "was cancelled", culprit->message);
    task->culprit = culprit->id;
    kfp_engine_end(e, task, culprit->state, &cause);
}

void kfp_branch_close(struct kfp_engine *e, struct kfp_task *task)
{
    if (!task->parent && e->run.is_cancelled && kfp_engine_bar(e, task))
        return;
    struct kfp_task culprit;
    if (find_culprit(e, task, &culprit)) {
        end_like(e, task, &culprit);
        return;
    }
    struct err why;
    json_t *outputs = dataflow_outputs(e->t, task, kfp_engine_plan(e, task), &why);
    kfp_values_put(e->t, task->id, KFP_OUTPUT, outputs);
    kfp_engine_end(e, task, outputs ? KFP_SUCCEEDED : KFP_FAILED, outputs ? NULL : &why);
    json_decref(outputs);
}
