/* Joins a spec's tasks to each other, and checks what only the whole can show. */
#include "base/mem.h"
#include "platform/control/kfp/parameter.h"
#include "platform/control/kfp/spec.h"

#define BEING_MEASURED SIZE_MAX

static struct kfp_plan *find_task(const struct kfp_component *dag, const char *name,
                                  struct err *err)
{
    const json_t *tasks = json_object_get(json_object_get(dag->definition, "dag"), "tasks");
    return kfp_check_known(tasks, name, "task", err) ? kfp_component_task(dag, name) : NULL;
}

static void push(struct kfp_spec *spec, struct kfp_link **list, struct kfp_plan *task)
{
    struct kfp_link *link = arena_alloc(&spec->arena, sizeof *link);
    *link = (struct kfp_link){task, *list};
    *list = link;
}

/* A task's links are all made together, so a repeated one is at the head of the other's list. */
static bool wait_for(struct kfp_spec *spec, struct kfp_plan *task, const char *name,
                     struct err *err)
{
    struct kfp_plan *upstream = find_task(task->dag, name, err);
    if (upstream && (!upstream->downstream || upstream->downstream->task != task)) {
        push(spec, &upstream->downstream, task);
        push(spec, &task->upstream, upstream);
        task->upstream_count++;
    }
    return upstream != NULL;
}

static bool check_output(const struct kfp_component *dag, const struct kfp_wire *wire,
                         struct err *err)
{
    const struct kfp_plan *producer = find_task(dag, wire->producer, err);
    return producer &&
           (kfp_check_known(producer->component->outputs[wire->channel], wire->key,
                            wire->channel ? "output artifact" : "output parameter", err) ||
            err_wrap(err, "in the task \"%s\"", kfp_shown(wire->producer).text));
}

static bool check_constant(const struct kfp_plan *task, const struct kfp_wire *wire,
                           struct err *err)
{
    const json_t *definition = json_object_get(task->component->inputs[KFP_PARAMETERS], wire->name);
    if (wire->selector || json_is_null(wire->constant) ||
        (json_is_string(wire->constant) && strstr(json_string_value(wire->constant), "{{")))
        return true;
    json_t *value = parameter_adapt(wire->constant, definition, err);
    bool ok = value != NULL;
    json_decref(value);
    return ok;
}

static bool check_dag_input(const struct kfp_plan *task, const struct kfp_wire *wire,
                            struct err *err)
{
    if (kfp_check_known(task->dag->inputs[wire->channel], wire->key, "pipeline input", err))
        return true;
    if (*task->dag->name && task->loop.input && strcmp(task->loop.input, wire->name) == 0)
        err_format(err, ERR_INVALID_ARGUMENT,
                   "the loop's list does not reach it; KFP's compiler loses the list of an inner "
                   "loop unless a task takes the item as a whole argument, not only in a string");
    return false;
}

static bool link_input(struct kfp_spec *spec, struct kfp_plan *task, const struct kfp_wire *wire,
                       struct err *err)
{
    switch (wire->source) {
    case KFP_FROM_CONSTANT:
        return check_constant(task, wire, err);
    case KFP_FROM_DAG:
        return wire->is_item || check_dag_input(task, wire, err);
    case KFP_FROM_TASK:
        return (wire->is_item || check_output(task->dag, wire, err)) &&
               wait_for(spec, task, wire->producer, err);
    default:
        return wait_for(spec, task, wire->producer, err);
    }
}

static bool check_all_given(const struct kfp_plan *task, enum kfp_channel channel, struct err *err)
{
    const char *name;
    json_t *definition;
    json_object_foreach((json_t *)task->component->inputs[channel], name, definition) {
        bool is_item = task->loop.item && strcmp(name, task->loop.item) == 0;
        if (!is_item && !json_object_get(task->given[channel], name) &&
            !parameter_is_optional(definition) && !kfp_is_item_name(name))
            return err_set(err, ERR_INVALID_ARGUMENT, "its input \"%s\" is given no value",
                           kfp_shown(name).text);
    }
    return true;
}

static bool link_task(struct kfp_spec *spec, struct kfp_plan *task, struct err *err)
{
    for (size_t i = 0; i < json_array_size(task->after); i++)
        if (!wait_for(spec, task, json_string_value(json_array_get(task->after, i)), err))
            return err_wrap(err, "dependentTasks");
    for (const struct kfp_wire *wire = task->inputs; wire; wire = wire->next)
        if (!link_input(spec, task, wire, err))
            return err_wrap(err, "its input \"%s\"", kfp_shown(wire->name).text);
    return check_all_given(task, KFP_PARAMETERS, err) && check_all_given(task, KFP_ARTIFACTS, err);
}

/* Each task that could not be placed waits for another such. */
static const struct kfp_plan *stuck_upstream(const struct kfp_plan *task, const size_t *waits)
{
    const struct kfp_link *link = task->upstream;
    while (!waits[link->task - task->dag->tasks])
        link = link->next;
    return link->task;
}

static bool refuse_cycle(const struct kfp_component *dag, const size_t *waits, struct err *err)
{
    const struct kfp_plan *first = dag->tasks;
    while (!waits[first - dag->tasks])
        first++;
    bool *was_seen = NEW_ARRAY(bool, dag->task_names.count);
    for (; !was_seen[first - dag->tasks]; first = stuck_upstream(first, waits))
        was_seen[first - dag->tasks] = true;
    free(was_seen);

    const struct kfp_plan *task = stuck_upstream(first, waits);
    err_format(err, ERR_INVALID_ARGUMENT, "it is in a cycle: it waits for");
    for (; task != first; task = stuck_upstream(task, waits))
        err_append(err, " \"%s\", which waits for", kfp_shown(task->name).text);
    err_append(err, " \"%s\"", kfp_shown(first->name).text);
    return kfp_plan_blame(first, err);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct kfp_plan *const *)a)->name, (*(struct kfp_plan *const *)b)->name);
}

/* Kahn's algorithm, a rank at a time, so that the order does not depend on that of the JSON. */
static bool put_in_order(struct kfp_component *dag, struct err *err)
{
    size_t count = dag->task_names.count, placed = 0, *waits = NEW_ARRAY(size_t, count + 1);
    for (size_t i = 0; i < count; i++)
        if (!(waits[i] = dag->tasks[i].upstream_count))
            dag->order[placed++] = &dag->tasks[i];
    for (size_t i = 0; i < placed;) {
        qsort(dag->order + i, placed - i, sizeof(struct kfp_plan *), by_name);
        for (size_t rank_end = placed; i < rank_end; i++)
            for (struct kfp_link *link = dag->order[i]->downstream; link; link = link->next)
                if (--waits[link->task - dag->tasks] == 0)
                    dag->order[placed++] = link->task;
    }
    bool ok = placed == count || refuse_cycle(dag, waits, err);
    free(waits);
    return ok;
}

static bool link_dag(struct kfp_spec *spec, struct kfp_component *dag, struct err *err)
{
    for (uint32_t i = 0; i < dag->task_names.count; i++)
        if (!link_task(spec, &dag->tasks[i], err))
            return kfp_plan_blame(&dag->tasks[i], err);
    for (const struct kfp_wire *wire = dag->results; wire; wire = wire->next)
        if (!check_output(dag, wire, err))
            return err_wrap(err, "the output \"%s\" of %s", kfp_shown(wire->name).text,
                            *dag->name ? kfp_shown(dag->name).text : "the pipeline");
    return put_in_order(dag, err);
}

static bool measure(struct kfp_component *dag, size_t above, struct err *err);

/* A loop whose items are not yet known counts as one iteration. */
static bool measure_task(struct kfp_component *dag, const struct kfp_plan *task, size_t above,
                         size_t *depth, struct err *err)
{
    struct kfp_component *inner = task->component;
    if (inner->depth == BEING_MEASURED) {
        err_format(err, ERR_INVALID_ARGUMENT, "it is in a cycle: its component \"%s\" holds itself",
                   kfp_shown(inner->name).text);
        return kfp_plan_blame(task, err);
    }
    bool is_new = !inner->executor && !inner->depth;
    if (is_new && above < KFP_MAX_DEPTH && !measure(inner, above, err))
        return false;
    size_t items = task->loop.constants ? json_array_size(task->loop.constants) : 1;
    dag->size += task->loop.item ? 1 + items * (1 + inner->size) : 1 + inner->size;
    *depth = MAX(*depth, inner->depth);
    if (!inner->executor && above + MAX(inner->depth, 1) > KFP_MAX_DEPTH)
        err_format(err, ERR_INVALID_ARGUMENT, "DAGs nest more than %d deep", KFP_MAX_DEPTH);
    else if (dag->size >= KFP_MAX_TASKS)
        err_format(err, ERR_INVALID_ARGUMENT, "it takes the run past %d tasks", KFP_MAX_TASKS);
    else
        return true;
    return kfp_plan_blame(task, err);
}

/* `above` DAGs enclose this one. */
static bool measure(struct kfp_component *dag, size_t above, struct err *err)
{
    size_t depth = 0;
    dag->depth = BEING_MEASURED;
    for (uint32_t i = 0; i < dag->task_names.count; i++)
        if (!measure_task(dag, &dag->tasks[i], above + 1, &depth, err))
            return false;
    dag->depth = depth + 1;
    return true;
}

bool kfp_spec_link(struct kfp_spec *spec, struct err *err)
{
    for (uint32_t i = 0; i < spec->component_names.count; i++)
        if (!link_dag(spec, &spec->components[i], err))
            return false;
    return measure(spec->root.component, 0, err);
}
