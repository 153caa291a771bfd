/* What can be known of a leaf task before any of its inputs is. */
#include "base/text.h"
#include "platform/control/kfp/google.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/job.h"

#define OUTPUT_NAME_MAX 200

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

/* An output's name becomes that of a file. */
static bool check_output_names(const json_t *component, const char *kind, struct err *err)
{
    const char *name;
    json_t *definition;
    json_object_foreach(component_defines(component, "outputDefinitions", kind), name, definition) {
        struct shown shown = text_shown(slice_of(name));
        bool is_printable = true;
        for (const char *c = name; *c; c++)
            is_printable &= (unsigned char)*c >= ' ' && *c != '\x7f';
        if (!*name || *name == '.' || strchr(name, '/') || !is_printable ||
            strlen(name) > OUTPUT_NAME_MAX || strcmp(name, EXECUTOR_OUTPUT_FILE) == 0)
            return invalid(err,
                           "\"%s\" cannot be the name of an output, which is that of a file too",
                           shown.text);
    }
    return true;
}

static bool check_lists(const json_t *container, struct err *err)
{
    static const char *const fields[] = {"command", "args", "env"};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = json_object_get(container, fields[i]);
        if (value && !json_is_array(value))
            return invalid(err, "its container's %s must be a list", fields[i]);
    }
    return true;
}

static bool rehearse(const json_t *component, const json_t *container, struct err *err)
{
    const struct step_run run = {NULL, "", "", &(struct workload){0}};
    json_t *facts = step_facts_new(&run, &(struct step_wish){.name = ""});
    json_t *executor_input = executor_input_new(component, NULL, "", "");
    const struct placeholder_scope scope = {facts, NULL, executor_input,
                                            json_object_get(component, "inputDefinitions"),
                                            .is_rehearsal = true};
    json_t *pool = step_pool_new(&scope, container, err);
    bool ok = pool != NULL;
    json_decref(pool);
    json_decref(executor_input);
    json_decref(facts);
    return ok;
}

bool step_check(const json_t *component, const json_t *executor, struct err *err)
{
    const json_t *container = json_object_get(executor, "container");
    const json_t *importer = json_object_get(executor, "importer");
    if (!check_output_names(component, "parameters", err) ||
        !check_output_names(component, "artifacts", err))
        return false;
    if (importer)
        return json_object_get(importer, "artifactUri") ||
               invalid(err, "its importer has no artifactUri");
    if (!container)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "its executor is neither a container nor an importer");
    if (!*json_get_string(container, "image"))
        return invalid(err, "its container has no image");
    if (json_object_get(json_object_get(container, "lifecycle"), "preCacheCheck"))
        return err_set(err, ERR_UNIMPLEMENTED,
                       "lifecycle.preCacheCheck is not supported; the cache reads inputs' content");
    return check_lists(container, err) && google_step_check(container, err) &&
           rehearse(component, container, err);
}
