/* Reads a spec's components. Its tasks are for spec_tasks.c, and the whole for spec_links.c. */
#include "platform/control/kfp/spec.h"

#include "base/fields.h"
#include "base/mem.h"
#include "platform/control/kfp/parameter.h"

struct outline {
    json_t *info, *root, *components, *deployment;
    const char *schema, *default_root, *sdk;
};

struct component_outline {
    json_t *inputs, *outputs, *dag, *platform, *passthroughs;
    const char *executor;
};

struct pair {
    json_t *first, *second;
};

json_t *kfp_spec_hold(struct kfp_spec *spec, json_t *value)
{
    return json_array_append_new(spec->held, value) == 0 ? value : NULL;
}

struct kfp_component *kfp_spec_component(const struct kfp_spec *spec, const char *name)
{
    uint32_t number = strset_find(&spec->component_names, slice_of(name));
    return number == STRSET_NONE ? NULL : &spec->components[number];
}

struct kfp_plan *kfp_component_task(const struct kfp_component *dag, const char *name)
{
    uint32_t number = strset_find(&dag->task_names, slice_of(name));
    return number == STRSET_NONE ? NULL : &dag->tasks[number];
}

bool kfp_plan_blame(const struct kfp_plan *task, struct err *err)
{
    return err_wrap(err, "the task \"%s\"%s%s", kfp_shown(task->name).text,
                    *task->dag->name ? " of " : "", kfp_shown(task->dag->name).text);
}

bool kfp_check_known(const json_t *object, const char *key, const char *what, struct err *err)
{
    if (json_object_get(object, key))
        return true;
    struct nearest nearest = {slice_of(key)};
    const char *other;
    json_t *ignored;
    json_object_foreach((json_t *)object, other, ignored)
        nearest_offer(&nearest, slice_of(other));
    err_format(err, ERR_INVALID_ARGUMENT, "there is no %s \"%s\"", what, kfp_shown(key).text);
    nearest_suggest(&nearest, err);
    return false;
}

static bool check_definition(const json_t *definition, enum kfp_channel channel, struct err *err)
{
    if (!json_is_object(definition))
        return err_set(err, ERR_INVALID_ARGUMENT, "its definition must be an object");
    return channel == KFP_ARTIFACTS || parameter_check_type(definition, err);
}

static bool read_definitions(const json_t *json, const json_t *out[KFP_CHANNELS], struct err *err)
{
    static const struct field fields[] = {
        {"parameters", FIELD_MAP, offsetof(struct pair, first)},
        {"artifacts", FIELD_MAP, offsetof(struct pair, second)},
        {NULL},
    };
    struct pair maps = {0};
    if (!fields_read(json, fields, &maps, err))
        return false;
    out[KFP_PARAMETERS] = maps.first;
    out[KFP_ARTIFACTS] = maps.second;
    for (enum kfp_channel channel = 0; channel < KFP_CHANNELS; channel++) {
        const char *name;
        json_t *definition;
        json_object_foreach((json_t *)out[channel], name, definition)
            if (!check_definition(definition, channel, err))
                return err_wrap(err, "%s", kfp_shown(name).text);
    }
    return true;
}

static bool read_component(const json_t *executors, struct kfp_component *c, struct err *err)
{
    static const struct field fields[] = {
        {"inputDefinitions", FIELD_MAP, offsetof(struct component_outline, inputs)},
        {"outputDefinitions", FIELD_MAP, offsetof(struct component_outline, outputs)},
        {"dag", FIELD_MAP, offsetof(struct component_outline, dag)},
        {"executorLabel", FIELD_TEXT, offsetof(struct component_outline, executor)},
        {"singlePlatformSpecs", FIELD_LIST, offsetof(struct component_outline, platform)},
        {"taskConfigPassthroughs", FIELD_LIST, offsetof(struct component_outline, passthroughs)},
        {NULL},
    };
    struct component_outline o = {0};
    if (!fields_read(c->definition, fields, &o, err))
        return false;
    if (json_array_size(o.platform) || json_array_size(o.passthroughs))
        return err_set(err, ERR_UNIMPLEMENTED, "%s is for Kubernetes, and cannot be used here",
                       json_array_size(o.platform) ? "singlePlatformSpecs"
                                                   : "taskConfigPassthroughs");
    if (!o.dag == !o.executor)
        return err_set(err, ERR_INVALID_ARGUMENT, "it needs either a dag or an executorLabel");
    if (o.executor && !kfp_check_known(executors, o.executor, "executor", err))
        return false;
    c->executor = o.executor ? json_object_get(executors, o.executor) : NULL;
    return (read_definitions(o.inputs, c->inputs, err) || err_wrap(err, "inputDefinitions")) &&
           (read_definitions(o.outputs, c->outputs, err) || err_wrap(err, "outputDefinitions"));
}

/* A key is made of these names and slashes. */
static bool check_task_name(const char *name, struct err *err)
{
    return (*name && strlen(name) <= KFP_MAX_NAME_BYTES && !strchr(name, '/')) ||
           err_set(err, ERR_INVALID_ARGUMENT, "a name needs 1 to %d bytes, and no slash",
                   KFP_MAX_NAME_BYTES);
}

static bool blame_component(const struct kfp_component *c, struct err *err)
{
    return *c->name ? err_wrap(err, "the component \"%s\"", kfp_shown(c->name).text)
                    : err_wrap(err, "root");
}

static bool read_dag(struct kfp_spec *spec, struct kfp_component *dag, struct err *err)
{
    static const struct field fields[] = {
        {"tasks", FIELD_MAP, offsetof(struct pair, first)},
        {"outputs", FIELD_MAP, offsetof(struct pair, second)},
        {NULL},
    };
    struct pair parts = {0};
    if (!fields_read(json_object_get(dag->definition, "dag"), fields, &parts, err) ||
        !kfp_results_read(spec, parts.second, dag, err))
        return blame_component(dag, err);
    size_t count = json_object_size(parts.first);
    dag->tasks = arena_alloc(&spec->arena, (count + 1) * sizeof *dag->tasks);
    dag->order = arena_alloc(&spec->arena, (count + 1) * sizeof(struct kfp_plan *));
    const char *name;
    json_t *json;
    json_object_foreach(parts.first, name, json) {
        struct kfp_plan *task = &dag->tasks[strset_add(&dag->task_names, slice_of(name))];
        *task = (struct kfp_plan){name, name, dag};
        if (!check_task_name(name, err) || !kfp_plan_read(spec, json, task, err))
            return kfp_plan_blame(task, err);
    }
    return true;
}

static void add_component(struct kfp_spec *spec, const char *name, const json_t *definition)
{
    spec->components[strset_add(&spec->component_names, slice_of(name))] =
        (struct kfp_component){name, definition};
}

/* A fault in a component is told as that of a task which uses it, since users know those names. */
static bool blame_user(const struct kfp_spec *spec, const struct kfp_component *c, struct err *err)
{
    blame_component(c, err);
    for (uint32_t i = 0; i < spec->component_names.count; i++) {
        const struct kfp_component *dag = &spec->components[i];
        for (uint32_t j = 0; j < dag->task_names.count; j++)
            if (dag->tasks[j].component == c)
                return kfp_plan_blame(&dag->tasks[j], err);
    }
    return false;
}

static bool read_components(struct kfp_spec *spec, const struct outline *o, struct err *err)
{
    if (json_object_get(o->components, ""))
        return err_set(err, ERR_INVALID_ARGUMENT, "a component has an empty name");
    spec->components = NEW_ARRAY(struct kfp_component, json_object_size(o->components) + 1);
    add_component(spec, "", o->root);
    const char *name;
    json_t *definition;
    json_object_foreach(o->components, name, definition)
        add_component(spec, name, definition);

    struct kfp_component *end = spec->components + spec->component_names.count;
    for (struct kfp_component *c = spec->components; c < end; c++)
        if (!read_dag(spec, c, err))
            return false;
    for (struct kfp_component *c = spec->components; c < end; c++)
        if (!read_component(json_object_get(o->deployment, "executors"), c, err))
            return blame_user(spec, c, err);
    return !spec->components->executor || err_set(err, ERR_INVALID_ARGUMENT, "root needs a dag");
}

static bool read_spec(struct kfp_spec *spec, const json_t *json, struct err *err)
{
    static const struct field fields[] = {
        {"pipelineInfo", FIELD_MAP, offsetof(struct outline, info), true},
        {"root", FIELD_MAP, offsetof(struct outline, root), true},
        {"components", FIELD_MAP, offsetof(struct outline, components)},
        {"deploymentSpec", FIELD_MAP, offsetof(struct outline, deployment)},
        {"schemaVersion", FIELD_TEXT, offsetof(struct outline, schema)},
        {"sdkVersion", FIELD_TEXT, offsetof(struct outline, sdk)},
        {"defaultPipelineRoot", FIELD_TEXT, offsetof(struct outline, default_root)},
        {NULL},
    };
    if (json_object_get(json, "apiVersion"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "this is an Argo workflow, as KFP 1 compiles; compile it with KFP 2");
    struct outline o = {.schema = "2.1.0"};
    if (!fields_read(json, fields, &o, err))
        return false;
    if (!slice_starts_with(slice_of(o.schema), SLICE("2.")))
        return err_set(err, ERR_UNIMPLEMENTED, "schemaVersion is \"%s\", and only 2.x is known",
                       kfp_shown(o.schema).text);
    if (!*json_get_string(o.info, "name"))
        return err_set(err, ERR_INVALID_ARGUMENT, "pipelineInfo.name is missing");
    if (!read_components(spec, &o, err))
        return false;
    spec->root = (struct kfp_plan){"", "", spec->components, spec->components};
    return kfp_spec_link(spec, err);
}

struct kfp_spec *kfp_spec_parse(const json_t *json, struct err *err)
{
    struct kfp_spec *spec = NEW(struct kfp_spec);
    spec->held = json_array();
    if (json_is_object(json)
            ? read_spec(spec, kfp_spec_hold(spec, json_incref((json_t *)json)), err)
            : err_set(err, ERR_INVALID_ARGUMENT, "it must be an object"))
        return spec;
    kfp_spec_free(spec);
    return NULL;
}

void kfp_spec_free(struct kfp_spec *spec)
{
    if (!spec)
        return;
    for (uint32_t i = 0; i < spec->component_names.count; i++)
        strset_fini(&spec->components[i].task_names);
    strset_fini(&spec->component_names);
    free(spec->components);
    arena_fini(&spec->arena);
    json_decref(spec->held);
    free(spec);
}
