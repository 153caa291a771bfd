#include "platform/control/kfp/step/inputs.h"

#include "base/text.h"
#include "platform/control/kfp/step/placeholder.h"
#include "platform/control/kfp/step/value.h"
#include "platform/control/metadata/metadata.h"

static bool is_optional(const json_t *definition)
{
    const char *type = value_type_of(definition);
    return json_is_true(json_object_get(definition, "isOptional")) ||
           strcmp(type, "TASK_CONFIG") == 0;
}

static json_t *new_with_defaults(const json_t *definitions, const json_t *given)
{
    json_t *values = json_object(), *value;
    const char *name;
    json_object_foreach((json_t *)definitions, name, value)
        json_object_set(values, name, json_object_get(value, "defaultValue"));
    json_object_update(values, (json_t *)given);
    void *next;
    json_object_foreach_safe(values, next, name, value)
    {
        if (json_is_null(value))
            json_object_del(values, name);
    }
    return values;
}

static bool conform(json_t *values, const char *name, const json_t *definition, struct err *err)
{
    const json_t *value = json_object_get(values, name);
    if (!value)
        return is_optional(definition) || err_set(err, ERR_INVALID_ARGUMENT, "it has no value");
    return json_object_set_new(values, name,
                               value_conform(value, value_type_of(definition), err)) == 0;
}

/* Each value by itself, since json_escape acts differently inside a list or a dictionary. */
static bool fill_each(json_t *values, const struct placeholder_scope *scope, struct err *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(values, name, value) {
        json_t *filled = placeholder_fill_value(scope, value, false, err);
        if (json_object_set_new(values, name, filled) != 0)
            return err_wrap(err, "the input parameter \"%s\"", text_shown(slice_of(name)).text);
    }
    return true;
}

static bool settle_parameters(const json_t *component, json_t *values, const json_t *facts,
                              struct err *err)
{
    json_t *definitions = component_defines(component, "inputDefinitions", "parameters");
    const char *name;
    json_t *definition;
    json_object_foreach(definitions, name, definition)
        if (!conform(values, name, definition, err))
            return err_wrap(err, "the input parameter \"%s\"", text_shown(slice_of(name)).text);
    if (!fill_each(values, &(struct placeholder_scope){facts}, err))
        return false;
    json_t *before = json_copy(values), *declared = json_pack("{sO*}", "parameters", definitions);
    bool ok = fill_each(
        values, &(struct placeholder_scope){.parameters = before, .definitions = declared}, err);
    json_decref(before);
    json_decref(declared);
    return ok;
}

static bool settle_artifacts(const json_t *component, const json_t *given, json_t *artifacts,
                             struct err *err)
{
    const char *name;
    json_t *definition;
    json_object_foreach(component_defines(component, "inputDefinitions", "artifacts"), name,
                        definition) {
        json_t *list = json_object_get(given, name);
        if (json_array_size(list))
            json_object_set(artifacts, name, list);
        else if (!is_optional(definition) &&
                 !json_is_true(json_object_get(definition, "isArtifactList")))
            return err_set(err, ERR_INVALID_ARGUMENT, "the input artifact \"%s\" is missing",
                           text_shown(slice_of(name)).text);
    }
    return true;
}

json_t *inputs_settle(const json_t *component, const json_t *given, const json_t *facts,
                      struct err *err)
{
    json_t *values =
        new_with_defaults(component_defines(component, "inputDefinitions", "parameters"),
                          json_object_get(given, "parameters"));
    json_t *artifacts = json_object();
    json_t *inputs = json_pack("{so so}", "parameters", values, "artifacts", artifacts);
    if (settle_parameters(component, values, facts, err) &&
        settle_artifacts(component, json_object_get(given, "artifacts"), artifacts, err))
        return inputs;
    json_decref(inputs);
    return NULL;
}

static json_t *new_runtime_artifact(const char *name, const json_t *type, const char *uri,
                                    const json_t *metadata)
{
    const char *title = json_get_string(type, "schemaTitle");
    return json_pack("{ss s{ss sO*} ss so}", "name", name, "type", "schemaTitle",
                     *title ? title : "system.Artifact", "schemaVersion",
                     json_object_get(type, "schemaVersion"), "uri", uri, "metadata",
                     json_is_object(metadata) ? value_tidy(metadata) : json_object());
}

static json_t *new_input_side(const json_t *component, const json_t *inputs)
{
    json_t *values = json_object(), *artifacts = json_object(), *member;
    const char *name;
    json_object_foreach(component_defines(component, "inputDefinitions", "parameters"), name,
                        member)
        json_object_set(values, name, json_object_get(json_object_get(inputs, "parameters"), name));
    json_object_foreach(json_object_get(inputs, "artifacts"), name, member) {
        json_t *list = json_array();
        for (size_t i = 0; i < json_array_size(member); i++) {
            const json_t *a = json_array_get(member, i);
            json_array_append_new(list, new_runtime_artifact(json_get_string(a, "name"), a,
                                                             json_get_string(a, "uri"),
                                                             json_object_get(a, "metadata")));
        }
        json_object_set_new(artifacts, name, json_pack("{so}", "artifacts", list));
    }
    return json_pack("{so so}", "parameterValues", values, "artifacts", artifacts);
}

static json_t *new_file_path(const char *folder, const char *name)
{
    struct slice below = slice_of(folder);
    slice_take_prefix(&below, SLICE("gs://"));
    return json_sprintf("/gcs/%s/%s", below.data, name);
}

static json_t *new_output_side(const json_t *component, const char *folder, const char *store)
{
    json_t *files = json_object(), *artifacts = json_object(), *definition;
    const char *name;
    json_object_foreach(component_defines(component, "outputDefinitions", "parameters"), name,
                        definition)
        json_object_set_new(files, name,
                            json_pack("{so}", "outputFile", new_file_path(folder, name)));
    json_object_foreach(component_defines(component, "outputDefinitions", "artifacts"), name,
                        definition) {
        json_t *uri = json_sprintf("%s/%s", folder, name);
        json_t *artifact =
            new_runtime_artifact(metadata_name(store, METADATA_ARTIFACT, NULL).text,
                                 json_object_get(definition, "artifactType"),
                                 json_string_value(uri), json_object_get(definition, "metadata"));
        json_object_set_new(artifacts, name, json_pack("{s[o]}", "artifacts", artifact));
        json_decref(uri);
    }
    return json_pack("{so so so}", "parameters", files, "artifacts", artifacts, "outputFile",
                     new_file_path(folder, EXECUTOR_OUTPUT_FILE));
}

json_t *executor_input_new(const json_t *component, const json_t *inputs, const char *folder,
                           const char *store)
{
    return json_pack("{so so}", "inputs", new_input_side(component, inputs), "outputs",
                     new_output_side(component, folder, store));
}
