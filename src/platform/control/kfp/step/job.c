#include "platform/control/kfp/step/job.h"

#include <ctype.h>

#include "platform/control/kfp/google.h"
#include "platform/control/kfp/step/machine.h"
#include "platform/db/resources.h"
#include "platform/schema/codec.h"

#define LABEL_BYTES 63
#define JOB_FOLDER ".job" /* in the step's; for AIP_MODEL_DIR and its kin */

/* Takes `value`, which is NULL if it could not be made. */
static bool set_field(json_t *object, const char *field, json_t *value, struct err *err)
{
    return json_object_set_new(object, field, value) == 0 || err_wrap(err, "%s", field);
}

static json_t *new_env(const struct placeholder_scope *scope, const json_t *env, struct err *err)
{
    json_t *filled = json_array();
    for (size_t i = 0; i < json_array_size(env); i++) {
        const json_t *entry = json_array_get(env, i);
        json_t *value =
            placeholder_fill_word(scope, json_slice(json_object_get(entry, "value")), err);
        if (!value) {
            json_decref(filled);
            return NULL;
        }
        json_array_append_new(
            filled, json_pack("{ss so}", "name", json_get_string(entry, "name"), "value", value));
    }
    return filled;
}

json_t *step_pool_new(const struct placeholder_scope *scope, const json_t *container,
                      struct err *err)
{
    json_t *spec = json_object(),
           *pool = json_pack("{si so}", "replicaCount", 1, "containerSpec", spec);
    struct slice image = json_slice(json_object_get(container, "image"));
    const json_t *resources = json_object_get(container, "resources");
    if (set_field(spec, "imageUri", placeholder_fill_text(scope, image, err), err) &&
        set_field(spec, "command",
                  placeholder_fill_words(scope, json_object_get(container, "command"), err), err) &&
        set_field(spec, "args",
                  placeholder_fill_words(scope, json_object_get(container, "args"), err), err) &&
        set_field(spec, "env", new_env(scope, json_object_get(container, "env"), err), err) &&
        json_object_set_new(pool, "machineSpec", step_machine_new(scope, resources, err)) == 0)
        return pool;
    json_decref(pool);
    return NULL;
}

static json_t *new_label(const char *text)
{
    char label[LABEL_BYTES + 1] = "";
    for (size_t i = 0; i < LABEL_BYTES && text[i]; i++) {
        int c = tolower((unsigned char)text[i]);
        label[i] = (char)((isascii(c) && isalnum(c)) || c == '_' ? c : '-');
    }
    return json_string(label);
}

/* It goes first, so that the component's own variables can replace it. */
static void add_labels_variable(json_t *container, const json_t *labels)
{
    char *text = labels ? json_dumps(labels, JSON_COMPACT) : NULL;
    json_array_insert_new(
        json_object_get(container, "env"), 0,
        json_pack("{ss ss}", "name", GOOGLE_LABELS_VARIABLE, "value", text ? text : "{}"));
    free(text);
}

json_t *step_job_new(const struct step *s, const json_t *pool, struct err *err)
{
    json_t *own_pool = json_deep_copy(pool);
    json_t *labels = json_pack("{so so}", PIPELINE_RUN_LABEL, new_label(path_name(s->run)),
                               PIPELINE_TASK_LABEL, new_label(s->name));
    json_object_update_missing(labels, (json_t *)s->labels);
    json_t *spec =
        json_pack("{s[o] s{so} ss}", "workerPoolSpecs", own_pool, "baseOutputDirectory",
                  "outputUriPrefix", json_sprintf("%s/" JOB_FOLDER, s->folder), "serviceAccount",
                  json_get_string(s->facts, "pipeline_service_account"));
    google_step_rewrite(spec);
    add_labels_variable(json_object_get(own_pool, "containerSpec"), s->labels);
    json_t *draft = json_pack(
        "{so ss so so}", "name",
        json_sprintf("%s/customJobs/%s", step_location(s->run).text, resource_new_id().text),
        "displayName", s->name, "labels", labels, "jobSpec", spec);
    json_t *job = codec_from_json(message_type_find(SLICE("google.cloud.aiplatform.v1.CustomJob")),
                                  draft, err);
    json_decref(draft);
    return job;
}
