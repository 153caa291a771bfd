#include "platform/control/kfp/dataflow.h"

#include "base/file.h"
#include "platform/control/kfp/expression.h"
#include "platform/control/kfp/parameter.h"
#include "platform/control/kfp/step/placeholder.h"

static json_t *unless_failed(json_t *values, bool ok)
{
    if (!ok)
        json_decref(values);
    return ok ? values : NULL;
}

static json_t *output_of(struct txn *t, const struct kfp_task *dag, const struct kfp_wire *wire)
{
    int64_t producer = kfp_task_find(t, dag->run, dag->id, wire->producer);
    return kfp_value_get(t, (struct kfp_place){producer, KFP_OUTPUT, wire->channel, wire->key});
}

/* An iteration has only its item, and shares the rest with its loop. */
static json_t *input_of(struct txn *t, const struct kfp_task *dag, const struct kfp_wire *wire)
{
    struct kfp_place place = {dag->id, KFP_INPUT, wire->channel, wire->key};
    json_t *value = kfp_value_get(t, place);
    place.task = dag->parent;
    return value || dag->iteration < 0 ? value : kfp_value_get(t, place);
}

/* The item of the nearest iteration that has one by that name, or ITEM-subvar-FIELD of it. */
static json_t *item_of(struct txn *t, struct kfp_task around, const struct kfp_wire *wire)
{
    static const char joint[] = "-subvar-";
    const char *field = NULL;
    for (const char *at = wire->name; (at = strstr(at, joint)); at++)
        field = at;
    struct arena arena = {0};
    const char *whole = field ? arena_copy(&arena, slice_between(wire->name, field)).data : "";
    json_t *value = NULL, *item = NULL;
    do {
        struct kfp_place place = {around.id, KFP_INPUT, wire->channel, wire->name};
        if (around.iteration >= 0 && !(value = kfp_value_get(t, place)) && field) {
            place.name = whole;
            item = kfp_value_get(t, place);
            value = json_incref(json_object_get(item, field + strlen(joint)));
        }
    } while (!value && !item && kfp_task_load(t, &arena, around.parent, &around));
    json_decref(item);
    arena_fini(&arena);
    return value;
}

/* The IR's PipelineTaskFinalStatus. */
static json_t *status_of(struct txn *t, const char *run, const struct kfp_task *dag,
                         const struct kfp_wire *wire)
{
    struct arena arena = {0};
    struct kfp_task task;
    json_t *status = NULL;
    if (kfp_task_load(t, &arena, kfp_task_find(t, dag->run, dag->id, wire->producer), &task)) {
        const char *state = kfp_task_has_succeeded(&task) ? "SUCCEEDED"
                            : task.state == KFP_FAILED    ? "FAILED"
                            : task.state == KFP_CANCELLED ? "CANCELLED"
                                                          : "NOT_TRIGGERED";
        status = json_pack("{ss so ss ss ss}", "state", state, "error",
                           task.code ? kfp_task_error(&task) : json_object(), "pipelineJobName",
                           path_name(run), "pipelineJobResourceName", run, "pipelineTaskName",
                           task.name);
    }
    arena_fini(&arena);
    return status;
}

/* Takes `value`, which may be NULL. */
static bool add_input(json_t *inputs, const struct kfp_wire *wire, json_t *value, struct err *err)
{
    if (value && !json_is_null(value) && wire->selector) {
        json_t *whole = value;
        value = expression_select(wire->selector, whole, err);
        json_decref(whole);
        if (!value)
            return false;
    }
    if (value && !json_is_null(value))
        json_object_set_new(kfp_values_of(inputs, wire->channel), wire->name, value);
    return true;
}

/* The compiler turns f"run-{n}" into a constant that quotes another of the task's inputs. Other
 * placeholders stay for the step that uses the value. */
static bool add_constant(json_t *inputs, const struct kfp_plan *plan, const struct kfp_wire *wire,
                         struct err *err)
{
    json_t *names = json_pack("{sO}", "parameters", plan->given[KFP_PARAMETERS]);
    struct placeholder_scope scope = {.parameters = kfp_values_of(inputs, KFP_PARAMETERS),
                                      .definitions = names};
    json_t *value = placeholder_fill_value(&scope, wire->constant, false, err);
    json_decref(names);
    return value && add_input(inputs, wire, value, err);
}

static json_t *fetch(struct txn *t, const char *run, const struct kfp_task *dag,
                     const struct kfp_wire *wire)
{
    return wire->source == KFP_FROM_DAG    ? input_of(t, dag, wire)
           : wire->source == KFP_FROM_TASK ? output_of(t, dag, wire)
                                           : status_of(t, run, dag, wire);
}

/* Whether the task may read an item's wire, and does not only pass it on. */
static bool may_read(const struct kfp_plan *plan, const struct kfp_wire *item)
{
    const struct kfp_wire *wire = plan->inputs;
    while (wire && wire->source != KFP_FROM_CONSTANT)
        wire = wire->next;
    return wire || (plan->condition && strstr(plan->condition, item->name));
}

static bool add_wired(struct txn *t, const char *run, const struct kfp_task *dag,
                      const struct kfp_plan *plan, const struct kfp_wire *wire, json_t *inputs,
                      struct err *err)
{
    json_t *item = wire->is_item ? item_of(t, *dag, wire) : NULL;
    if (item)
        return add_input(inputs, &(struct kfp_wire){wire->name, wire->channel}, item, err);
    json_t *value = fetch(t, run, dag, wire);
    if (!value && wire->is_item && may_read(plan, wire))
        return err_set(err, ERR_INVALID_ARGUMENT, "the loop's item has no such field");
    return add_input(inputs, wire, value, err);
}

json_t *dataflow_inputs(struct txn *t, const char *run, const struct kfp_task *dag,
                        const struct kfp_plan *plan, struct err *err)
{
    json_t *inputs = kfp_values_new();
    bool ok = true;
    for (const struct kfp_wire *wire = plan->inputs; ok && wire; wire = wire->next)
        ok = wire->source == KFP_FROM_CONSTANT || add_wired(t, run, dag, plan, wire, inputs, err) ||
             err_wrap(err, "its input %s", wire->name);
    /* Constants come last, as they may quote the others. */
    for (const struct kfp_wire *wire = plan->inputs; ok && wire; wire = wire->next)
        ok = wire->source != KFP_FROM_CONSTANT || add_constant(inputs, plan, wire, err) ||
             err_wrap(err, "its input %s", wire->name);
    return unless_failed(inputs, ok);
}

void dataflow_add_defaults(json_t *values, const struct kfp_component *component)
{
    json_t *parameters = kfp_values_of(values, KFP_PARAMETERS), *definition;
    const char *name;
    json_object_foreach((json_t *)component->inputs[KFP_PARAMETERS], name, definition)
        if (!json_object_get(parameters, name) && parameter_default(definition))
            json_object_set(parameters, name, parameter_default(definition));
}

json_t *dataflow_step_inputs(struct txn *t, const struct kfp_task *step,
                             const struct kfp_plan *plan, struct err *err)
{
    json_t *inputs = kfp_values_get(t, step->id, KFP_INPUT);
    if (step->iteration >= 0) {
        json_t *shared = kfp_values_get(t, step->parent, KFP_INPUT);
        for (enum kfp_channel channel = 0; channel < KFP_CHANNELS; channel++)
            json_object_update_missing(kfp_values_of(inputs, channel),
                                       kfp_values_of(shared, channel));
        json_decref(shared);
    }
    json_t *parameters = kfp_values_of(inputs, KFP_PARAMETERS), *definition;
    const char *name;
    json_object_foreach((json_t *)plan->component->inputs[KFP_PARAMETERS], name, definition) {
        const json_t *given = json_object_get(parameters, name);
        if (given &&
            json_object_set_new(parameters, name, parameter_adapt(given, definition, err)) != 0)
            return unless_failed(inputs, err_wrap(err, "its input %s", name));
    }
    return inputs;
}

/* Of the branches of a OneOf, only the one that ran has a value. */
static json_t *gather(struct txn *t, const struct kfp_task *dag, const struct kfp_plan *plan)
{
    json_t *outputs = kfp_values_new();
    for (const struct kfp_wire *wire = plan->component->results; wire; wire = wire->next) {
        json_t *all = kfp_values_of(outputs, wire->channel), *value = output_of(t, dag, wire);
        json_t *earlier = json_object_get(all, wire->name);
        if (value && !earlier)
            json_object_set(all, wire->name, value);
        else if (value && wire->channel == KFP_ARTIFACTS)
            json_array_extend(earlier, value);
        json_decref(value);
    }
    return outputs;
}

/* Parameters make a list, with a list inside for an inner loop. Artifacts make one flat list. */
static json_t *collect(struct txn *t, const struct kfp_task *loop, enum kfp_channel channel,
                       const char *name, struct err *err)
{
    struct cursor c =
        sql_query(t,
                  "SELECT value FROM kfp_tasks AS i JOIN kfp_values ON task = i.id "
                  "WHERE run = ? AND parent = ? AND is_output = 1 AND "
                  "is_artifact = ? AND kfp_values.name = ? ORDER BY iteration",
                  sql_int(loop->run), sql_int(loop->id), sql_int(channel), sql_text(name));
    json_t *list = json_array();
    for (size_t bytes = 0; cursor_next(&c);) {
        if ((bytes += cursor_bytes(&c, 0).size) > PARAMETER_MAX_BYTES)
            return unless_failed(list, err_set(err, ERR_RESOURCE_EXHAUSTED,
                                               "what it collects as %s passes %zu MiB", name,
                                               PARAMETER_MAX_BYTES / MIB));
        json_t *value = cursor_new_json(&c, 0);
        if (channel == KFP_ARTIFACTS)
            json_array_extend(list, value);
        else
            json_array_append(list, value);
        json_decref(value);
    }
    return list;
}

json_t *dataflow_outputs(struct txn *t, const struct kfp_task *task, const struct kfp_plan *plan,
                         struct err *err)
{
    if (task->kind == KFP_DAG)
        return gather(t, task, plan);
    json_t *outputs = kfp_values_new(), *definition;
    for (enum kfp_channel channel = 0; channel < KFP_CHANNELS; channel++) {
        const char *name;
        json_object_foreach((json_t *)plan->component->outputs[channel], name, definition)
            if (json_object_set_new(kfp_values_of(outputs, channel), name,
                                    collect(t, task, channel, name, err)) != 0)
                return unless_failed(outputs, false);
    }
    return outputs;
}
