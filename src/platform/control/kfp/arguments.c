#include "platform/control/kfp/arguments.h"

#include "platform/control/kfp/parameter.h"
#include "platform/control/kfp/task.h"
#include "platform/control/metadata/metadata.h"
#include "platform/db/resources.h"

struct source {
    struct txn *t;
    const char *location;
};

/* Each returns a new value. */
typedef json_t *argument_reader(const struct source *source, json_t *given,
                                const json_t *definition, struct err *err);

static json_t *read_value(const struct source *source, json_t *given, const json_t *definition,
                          struct err *err)
{
    return parameter_accept(given, definition, err);
}

/* That form has no lists, dictionaries or truths, so strings spell them. */
static json_t *read_legacy(const struct source *source, json_t *given, const json_t *definition,
                           struct err *err)
{
    json_t *plain = parameter_of_legacy(given);
    json_t *value = parameter_adapt(plain ? plain : json_null(), definition, err);
    json_decref(plain);
    return value;
}

static json_t *read_artifact(const struct source *source, json_t *given, const json_t *definition,
                             struct err *err)
{
    const char *id = json_get_string(given, "artifactId");
    struct metadata_name store = metadata_default_store_name(source->location);
    json_t *artifact = NULL;
    if (*id && !strchr(id, '/'))
        artifact =
            resource_get(source->t, metadata_name(store.text, METADATA_ARTIFACT, id).text, err);
    if (!artifact)
        err_format(err, ERR_INVALID_ARGUMENT, "%s has no artifact \"%s\"", store.text,
                   kfp_shown(id).text);
    return artifact ? json_pack("[o]", artifact) : NULL;
}

static const struct form {
    const char *field;
    enum kfp_channel channel;
    argument_reader *read;
} forms[] = {
    {"parameters", KFP_PARAMETERS, read_legacy},
    {"parameterValues", KFP_PARAMETERS, read_value},
    {"inputArtifacts", KFP_ARTIFACTS, read_artifact},
};

static const char *const nouns[KFP_CHANNELS] = {"pipeline parameter", "pipeline input artifact"};

static bool read_form(const struct source *source, const struct form *form, json_t *all,
                      const json_t *definitions, json_t *values, struct err *err)
{
    const char *name;
    json_t *given;
    json_object_foreach(all, name, given) {
        if (!kfp_check_known(definitions, name, nouns[form->channel], err))
            return false;
        const json_t *definition = json_object_get(definitions, name);
        if (!json_is_null(given) &&
            json_object_set_new(values, name, form->read(source, given, definition, err)) != 0)
            return err_wrap(err, "%s", kfp_shown(name).text);
    }
    return true;
}

static bool complete(const json_t *definitions, enum kfp_channel channel, json_t *values,
                     struct err *err)
{
    const char *name;
    json_t *definition;
    json_object_foreach((json_t *)definitions, name, definition) {
        if (json_object_get(values, name))
            continue;
        if (!parameter_is_optional(definition))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "runtimeConfig: the %s \"%s\" has no default, and needs a value",
                           nouns[channel], kfp_shown(name).text);
        const json_t *usual = channel == KFP_PARAMETERS ? parameter_default(definition) : NULL;
        if (usual &&
            json_object_set_new(values, name, parameter_adapt(usual, definition, err)) != 0)
            return err_wrap(err, "pipelineSpec: the default of \"%s\"", kfp_shown(name).text);
    }
    return true;
}

json_t *arguments_read(struct txn *t, const char *location, const json_t *config,
                       const struct kfp_spec *spec, struct err *err)
{
    const struct kfp_component *root = spec->root.component;
    const struct source source = {t, location};
    json_t *values = kfp_values_new();
    bool ok = true;
    for (const struct form *form = forms; ok && form < forms + COUNT_OF(forms); form++)
        ok = read_form(&source, form, json_object_get(config, form->field),
                       root->inputs[form->channel], kfp_values_of(values, form->channel), err) ||
             err_wrap(err, "runtimeConfig.%s", form->field);
    for (enum kfp_channel channel = 0; ok && channel < KFP_CHANNELS; channel++)
        ok = complete(root->inputs[channel], channel, kfp_values_of(values, channel), err);
    if (ok)
        return values;
    json_decref(values);
    return NULL;
}
