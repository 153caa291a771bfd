/* A launch's arguments and outputs. */
#include "cli/component/launch.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/component/payload.h"
#include "platform/control/job_priority.h"
#include "platform/control/kfp/google.h"

json_t *launch_keep(struct launch *l, json_t *value)
{
    json_array_append_new(l->kept, value);
    return value;
}

const char *launch_format(struct launch *l, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *text = launch_keep(l, json_vsprintf(format, arguments));
    va_end(arguments);
    return json_slice(text).data;
}

/* As argparse takes them: --NAME VALUE or --NAME=VALUE. */
static bool read_arguments(struct launch *l, char **words, struct err *err)
{
    for (; *words; words++) {
        struct slice value = slice_of(*words);
        bool is_flag = slice_take_prefix(&value, SLICE("--"));
        bool has_value = strchr(*words, '=') != NULL;
        struct slice name = slice_take_until(&value, '=');
        if (!is_flag || (!has_value && !words[1]))
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a flag with a value",
                           text_shown(slice_of(*words)).text);
        json_object_setn_new(l->arguments, name.data, name.size,
                             json_of_slice(has_value ? value : slice_of(*++words)));
    }
    return true;
}

bool launch_open(struct launch *l, char **words, struct err *err)
{
    *l = (struct launch){.kept = json_array()};
    l->arguments = launch_keep(l, json_object());
    l->artifacts = launch_keep(l, json_object());
    if (!read_arguments(l, words, err))
        return false;
    const char *payload = launch_argument(l, "payload");
    l->payload = launch_keep(l, payload_parse(slice_of(*payload ? payload : "{}"), err));
    l->executor_input =
        launch_keep(l, json_loads(launch_argument(l, "executor_input"), JSON_ALLOW_NUL, NULL));
    return l->payload != NULL;
}

void launch_close(struct launch *l)
{
    remote_close(&l->remote);
    json_decref(l->kept);
}

const char *launch_argument(const struct launch *l, const char *name)
{
    return json_get_string(l->arguments, name);
}

/* `side` is "inputs" or "outputs". */
static json_t *find_artifact(const struct launch *l, const char *side, const char *name)
{
    json_t *all = json_object_get(json_object_get(l->executor_input, side), "artifacts");
    return json_array_get(json_object_get(json_object_get(all, name), "artifacts"), 0);
}

const json_t *launch_input(const struct launch *l, const char *name)
{
    return find_artifact(l, "inputs", name);
}

const char *launch_path(struct launch *l, const char *prefix, const char *below)
{
    const char *project = launch_argument(l, launch_format(l, "%sproject", prefix));
    const char *location = launch_argument(l, launch_format(l, "%slocation", prefix));
    return launch_format(l, "projects/%s/locations/%s/%s", project, location, below);
}

void launch_label(struct launch *l, json_t *resource)
{
    const char *text = getenv(GOOGLE_LABELS_VARIABLE);
    json_t *labels = launch_keep(l, json_loads(text ? text : "", 0, NULL));
    if (!json_is_object(labels))
        return;
    json_object_del(labels, PRIORITY_LABEL); /* which a job may not raise */
    json_object_update(labels, json_object_get(resource, "labels"));
    json_object_set(resource, "labels", labels);
}

const char *launch_uri(struct launch *l, const char *name)
{
    struct slice rest = slice_of(name), location = rest;
    for (int i = 0; i < 4; i++)
        location = slice_take_until(&rest, '/');
    return launch_format(l, "https://%.*s-aiplatform.googleapis.com/v1/%s", (int)location.size,
                         location.data, name);
}

json_t *launch_output(struct launch *l, const char *output, const char *uri)
{
    json_t *artifact = json_pack("{ss s{}}", "uri", uri, "metadata");
    json_object_update_missing(artifact, find_artifact(l, "outputs", output));
    json_object_set_new(l->artifacts, output, json_pack("{s[o]}", "artifacts", artifact));
    return json_object_get(artifact, "metadata");
}

json_t *launch_output_resource(struct launch *l, const char *output, const char *resource_name)
{
    json_t *metadata = launch_output(l, output, launch_uri(l, resource_name));
    json_object_set_new(metadata, "resourceName", json_string(resource_name));
    return metadata;
}

static bool write_json(const char *path, const json_t *value, struct err *err)
{
    struct path folder = path_format("%.*s.", (int)(path_name(path) - path), path);
    char *text = json_dumps(value, JSON_INDENT(2));
    bool ok = folder_create(folder.text, err) && file_replace(path, slice_of(text), err);
    free(text);
    return ok;
}

bool launch_write_parameter(struct launch *l, const char *name, const json_t *value,
                            struct err *err)
{
    const char *path = launch_argument(l, name);
    return !*path || write_json(path, value, err);
}

/* Where there are none, the file is left to the job that was launched, which may be a component. */
bool launch_write_artifacts(struct launch *l, struct err *err)
{
    const char *path = json_get_string(json_object_get(l->executor_input, "outputs"), "outputFile");
    return json_object_size(l->artifacts) == 0 || !*path ||
           write_json(path, launch_keep(l, json_pack("{sO}", "artifacts", l->artifacts)), err);
}
