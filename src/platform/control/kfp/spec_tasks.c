/* Reads one task, or a DAG's outputs. Whether their names resolve is for spec_links.c. */
#include "base/fields.h"
#include "base/timestamp.h"
#include "platform/control/kfp/expression.h"
#include "platform/control/kfp/parameter.h"
#include "platform/control/kfp/spec.h"
#include "platform/control/kfp/step/placeholder.h"

#define LONGEST_BACKOFF_SECONDS 3600.0

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

struct task_outline {
    json_t *info, *component, *inputs, *after, *caching, *trigger, *retries;
    json_t *iterators[KFP_CHANNELS], *iterator_policy;
};

struct maps {
    json_t *of[KFP_CHANNELS];
};

static const struct field map_fields[] = {
    {"parameters", FIELD_MAP, offsetof(struct maps, of[KFP_PARAMETERS])},
    {"artifacts", FIELD_MAP, offsetof(struct maps, of[KFP_ARTIFACTS])},
    {NULL},
};

static const char *const output_keys[KFP_CHANNELS] = {"outputParameterKey", "outputArtifactKey"};

bool kfp_is_item_name(const char *input)
{
    return slice_starts_with(slice_of(input), SLICE(CHANNEL_PREFIX)) && strstr(input, "loop-item");
}

/* Returns the place for the one after it. */
static struct kfp_wire **add_wire(struct kfp_spec *spec, struct kfp_wire **end,
                                  const struct kfp_wire *wire)
{
    *end = arena_alloc(&spec->arena, sizeof **end);
    **end = *wire;
    return &(*end)->next;
}

static bool read_runtime_value(struct kfp_spec *spec, const json_t *json, struct kfp_wire *wire,
                               struct err *err)
{
    const json_t *legacy = json_object_get(json, "constantValue");
    wire->key = json_get_string(json, "runtimeParameter");
    wire->source = *wire->key ? KFP_FROM_DAG : KFP_FROM_CONSTANT;
    wire->constant = legacy ? kfp_spec_hold(spec, parameter_of_legacy(legacy))
                            : json_object_get(json, "constant");
    return wire->constant || *wire->key || invalid(err, "its runtimeValue has no constant");
}

struct input_outline {
    json_t *output, *value, *status;
    const char *input, *selector;
};

static bool read_input(struct kfp_spec *spec, const json_t *json, struct kfp_wire *wire,
                       struct err *err)
{
    static const struct field fields[KFP_CHANNELS][6] = {
        {{"taskOutputParameter", FIELD_MAP, offsetof(struct input_outline, output)},
         {"componentInputParameter", FIELD_TEXT, offsetof(struct input_outline, input)},
         {"runtimeValue", FIELD_MAP, offsetof(struct input_outline, value)},
         {"taskFinalStatus", FIELD_MAP, offsetof(struct input_outline, status)},
         {"parameterExpressionSelector", FIELD_TEXT, offsetof(struct input_outline, selector)}},
        {{"taskOutputArtifact", FIELD_MAP, offsetof(struct input_outline, output)},
         {"componentInputArtifact", FIELD_TEXT, offsetof(struct input_outline, input)}},
    };
    struct input_outline o = {.selector = ""};
    if (!fields_read(json, fields[wire->channel], &o, err))
        return false;
    if (!!o.output + !!o.value + !!o.status + !!o.input != 1)
        return invalid(err, "it needs exactly one source");
    wire->selector = *o.selector ? o.selector : NULL;
    if (wire->selector && !expression_check_select(wire->selector, err))
        return false;
    if (o.value)
        return read_runtime_value(spec, o.value, wire, err);
    wire->is_item = kfp_is_item_name(wire->name);
    wire->source = o.input ? KFP_FROM_DAG : o.output ? KFP_FROM_TASK : KFP_FROM_STATUS;
    wire->producer = json_get_string(o.output ? o.output : o.status, "producerTask");
    wire->key = o.input ? o.input : json_get_string(o.output, output_keys[wire->channel]);
    return true;
}

static bool read_inputs(struct kfp_spec *spec, const json_t *json, struct kfp_plan *task,
                        struct err *err)
{
    struct maps maps = {0};
    if (!fields_read(json, map_fields, &maps, err))
        return err_wrap(err, "inputs");
    struct kfp_wire **end = &task->inputs;
    for (enum kfp_channel channel = 0; channel < KFP_CHANNELS; channel++) {
        const char *name;
        json_t *input;
        task->given[channel] = maps.of[channel];
        json_object_foreach(maps.of[channel], name, input) {
            struct kfp_wire wire = {name, channel};
            if (!read_input(spec, input, &wire, err))
                return err_wrap(err, "its input \"%s\"", kfp_shown(name).text);
            end = add_wire(spec, end, &wire);
        }
    }
    return true;
}

struct trigger_outline {
    const char *condition, *strategy;
};

static bool read_trigger(const json_t *json, struct kfp_plan *task, struct err *err)
{
    static const struct field fields[] = {
        {"condition", FIELD_TEXT, offsetof(struct trigger_outline, condition)},
        {"strategy", FIELD_TEXT, offsetof(struct trigger_outline, strategy)},
        {NULL},
    };
    struct trigger_outline o = {"", "TRIGGER_STRATEGY_UNSPECIFIED"};
    if (!fields_read(json, fields, &o, err))
        return err_wrap(err, "triggerPolicy");
    task->condition = *o.condition ? o.condition : NULL;
    task->ignores_failure = strcmp(o.strategy, "ALL_UPSTREAM_TASKS_COMPLETED") == 0;
    if (!task->ignores_failure && strcmp(o.strategy, "ALL_UPSTREAM_TASKS_SUCCEEDED") != 0 &&
        strcmp(o.strategy, "TRIGGER_STRATEGY_UNSPECIFIED") != 0)
        return invalid(err, "\"%s\" is not a trigger strategy", kfp_shown(o.strategy).text);
    return !task->condition ||
           expression_check_test(task->condition, task->given[KFP_PARAMETERS], err) ||
           err_wrap(err, "its condition");
}

struct retry_outline {
    uint64_t count;
    double factor;
    const char *first, *longest, *policy;
};

static bool read_retries(const json_t *json, struct kfp_retries *retries, struct err *err)
{
    static const struct field fields[] = {
        {"maxRetryCount", FIELD_COUNT, offsetof(struct retry_outline, count)},
        {"backoffFactor", FIELD_NUMBER, offsetof(struct retry_outline, factor)},
        {"backoffDuration", FIELD_TEXT, offsetof(struct retry_outline, first)},
        {"backoffMaxDuration", FIELD_TEXT, offsetof(struct retry_outline, longest)},
        {"policy", FIELD_TEXT, offsetof(struct retry_outline, policy)},
        {NULL},
    };
    struct retry_outline o = {.first = "0s", .longest = "0s", .policy = "POLICY_ALWAYS"};
    if (!fields_read(json, fields, &o, err))
        return false;
    if (o.count > KFP_MAX_RETRIES)
        return invalid(err, "maxRetryCount may be %d at most", KFP_MAX_RETRIES);
    *retries = (struct kfp_retries){json != NULL, o.count, .factor = o.factor > 0 ? o.factor : 2};
    if (!duration_parse(slice_of(o.first), &retries->first_seconds) ||
        !duration_parse(slice_of(o.longest), &retries->longest_seconds))
        return invalid(err, "a backoff must be a duration, such as 30s");
    if (retries->longest_seconds == 0 || retries->longest_seconds > LONGEST_BACKOFF_SECONDS)
        retries->longest_seconds = LONGEST_BACKOFF_SECONDS;
    return strcmp(o.policy, "POLICY_ALWAYS") == 0 || strcmp(o.policy, "POLICY_ON_FAILURE") == 0 ||
           strcmp(o.policy, "POLICY_UNSPECIFIED") == 0 ||
           err_set(err, ERR_UNIMPLEMENTED,
                   "the policy %s is Argo's; here every failure of a step is retried",
                   kfp_shown(o.policy).text);
}

static bool read_constant_items(struct kfp_spec *spec, const json_t *raw, struct kfp_loop *loop,
                                struct err *err)
{
    loop->constants = kfp_spec_hold(spec, parameter_convert(raw, "LIST"));
    if (!loop->constants)
        return invalid(err, "its items are not a JSON list");
    return json_array_size(loop->constants) <= KFP_MAX_ITEMS ||
           invalid(err, "it has %zu items, and the limit is %d", json_array_size(loop->constants),
                   KFP_MAX_ITEMS);
}

static bool read_loop(struct kfp_spec *spec, const struct task_outline *o, struct kfp_plan *task,
                      struct err *err)
{
    static const struct field policy[] = {
        {"parallelismLimit", FIELD_COUNT, offsetof(struct kfp_loop, parallelism)},
        {NULL},
    };
    struct kfp_loop *loop = &task->loop;
    loop->channel = o->iterators[KFP_ARTIFACTS] ? KFP_ARTIFACTS : KFP_PARAMETERS;
    const json_t *iterator = o->iterators[loop->channel];
    if (!iterator)
        return true;
    if (o->iterators[KFP_ARTIFACTS] && o->iterators[KFP_PARAMETERS])
        return invalid(err, "it cannot be over both parameters and artifacts");
    loop->item = json_get_string(iterator, "itemInput");
    if (!*loop->item)
        return invalid(err, "itemInput is missing");
    if (!fields_read(o->iterator_policy, policy, loop, err))
        return false;
    const json_t *items = json_object_get(iterator, "items"), *raw = json_object_get(items, "raw");
    if (raw && loop->channel == KFP_PARAMETERS)
        return read_constant_items(spec, raw, loop, err);
    loop->input = json_get_string(items, loop->channel ? "inputArtifact" : "inputParameter");
    return kfp_check_known(task->given[loop->channel], loop->input, "input", err);
}

static bool read_caching(const json_t *json, struct kfp_plan *task, struct err *err)
{
    static const struct field fields[] = {
        {"enableCache", FIELD_SWITCH, offsetof(struct kfp_plan, uses_cache)},
        {"cacheKey", FIELD_TEXT, offsetof(struct kfp_plan, cache_key)},
        {NULL},
    };
    task->cache_key = "";
    return fields_read(json, fields, task, err) || err_wrap(err, "cachingOptions");
}

bool kfp_plan_read(struct kfp_spec *spec, const json_t *json, struct kfp_plan *task,
                   struct err *err)
{
    static const struct field fields[] = {
        {"componentRef", FIELD_MAP, offsetof(struct task_outline, component), true},
        {"taskInfo", FIELD_MAP, offsetof(struct task_outline, info)},
        {"inputs", FIELD_MAP, offsetof(struct task_outline, inputs)},
        {"dependentTasks", FIELD_TEXTS, offsetof(struct task_outline, after)},
        {"cachingOptions", FIELD_MAP, offsetof(struct task_outline, caching)},
        {"triggerPolicy", FIELD_MAP, offsetof(struct task_outline, trigger)},
        {"retryPolicy", FIELD_MAP, offsetof(struct task_outline, retries)},
        {"parameterIterator", FIELD_MAP, offsetof(struct task_outline, iterators[KFP_PARAMETERS])},
        {"artifactIterator", FIELD_MAP, offsetof(struct task_outline, iterators[KFP_ARTIFACTS])},
        {"iteratorPolicy", FIELD_MAP, offsetof(struct task_outline, iterator_policy)},
        {NULL},
    };
    struct task_outline o = {0};
    if (!fields_read(json, fields, &o, err))
        return false;
    const char *component = json_get_string(o.component, "name");
    const char *title = json_get_string(o.info, "name");
    task->title = *title ? title : task->name;
    task->after = o.after;
    task->component = *component ? kfp_spec_component(spec, component) : NULL;
    if (!task->component)
        return invalid(err, "there is no component \"%s\"", kfp_shown(component).text);
    return read_inputs(spec, o.inputs, task, err) && read_trigger(o.trigger, task, err) &&
           read_caching(o.caching, task, err) &&
           (read_retries(o.retries, &task->retries, err) || err_wrap(err, "retryPolicy")) &&
           (read_loop(spec, &o, task, err) || err_wrap(err, "its loop"));
}

/* A new array of an output's sources. */
static json_t *selectors_of(const json_t *output, enum kfp_channel channel)
{
    json_t *one = json_object_get(output, "valueFromParameter");
    if (channel == KFP_ARTIFACTS)
        return json_incref(json_object_get(output, "artifactSelectors"));
    return one ? json_pack("[O]", one)
               : json_incref(json_object_get(json_object_get(output, "valueFromOneof"),
                                             "parameterSelectors"));
}

bool kfp_results_read(struct kfp_spec *spec, const json_t *json, struct kfp_component *dag,
                      struct err *err)
{
    struct maps maps = {0};
    if (!fields_read(json, map_fields, &maps, err))
        return err_wrap(err, "outputs");
    struct kfp_wire **end = &dag->results;
    for (enum kfp_channel channel = 0; channel < KFP_CHANNELS; channel++) {
        const char *name;
        json_t *output, *selector;
        json_object_foreach(maps.of[channel], name, output) {
            json_t *selectors = kfp_spec_hold(spec, selectors_of(output, channel));
            if (json_array_size(selectors) == 0)
                return invalid(err, "its output \"%s\" has no source", kfp_shown(name).text);
            size_t i;
            json_array_foreach(selectors, i, selector) {
                struct kfp_wire wire = {name, channel, KFP_FROM_TASK};
                wire.producer = json_get_string(selector, "producerSubtask");
                wire.key = json_get_string(selector, output_keys[channel]);
                end = add_wire(spec, end, &wire);
            }
        }
    }
    return true;
}
