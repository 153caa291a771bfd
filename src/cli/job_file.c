#include "cli/job_file.h"

#include "base/file.h"
#include "platform/schema/codec.h"
#include "platform/site/yaml.h"

/* The YAML is read as text, so that an argument such as 0.10 or true arrives as it was written. The
 * codec takes numbers from text, which leaves the booleans. */
static void restore_booleans(const struct message_type *type, json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        restore_booleans(type, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const struct message_field *field =
            message_field_find(type, slice_of(json_object_iter_key(at)));
        if (!field)
            continue;
        struct field_facts facts = message_field_facts(field);
        struct slice word = json_slice(json_object_iter_value(at));
        bool is_true = slice_is_word(word, "true") || slice_is_word(word, "yes");
        if (facts.kind == VALUE_MESSAGE && !facts.is_map)
            restore_booleans(facts.type, json_object_iter_value(at));
        else if (facts.kind == VALUE_BOOLEAN &&
                 (is_true || slice_is_word(word, "false") || slice_is_word(word, "no")))
            json_object_iter_set_new(value, at, json_boolean(is_true));
    }
}

/* gcloud takes `workerPoolSpecs:` with one mapping under it, as Google's own examples write it. */
static void make_pools_a_list(json_t *spec)
{
    json_t *pools = json_object_get(spec, "workerPoolSpecs");
    if (json_is_object(pools))
        json_object_set_new(spec, "workerPoolSpecs", json_pack("[O]", pools));
}

static json_t *load(const char *path, const char *needed, struct err *err)
{
    json_t *document = yaml_load(path, YAML_AS_TEXT, err);
    if (!json_is_null(document))
        return document;
    err_format(err, ERR_INVALID_ARGUMENT, "%s is empty; it needs %s", path, needed);
    return NULL;
}

/* Releases `document`. */
static json_t *decode(const char *path, const char *type_name, json_t *document, struct err *err)
{
    const struct message_type *type =
        message_type_find(slice_of(path_format("google.cloud.aiplatform.v1.%s", type_name).text));
    restore_booleans(type, document);
    json_t *message = codec_from_json(type, document, err);
    json_decref(document);
    if (!message)
        err_prefix(err, "%s", path);
    return message;
}

json_t *job_file_load_tuning(const char *path, struct err *err)
{
    json_t *document = load(path, "a studySpec and a trialJobSpec", err);
    make_pools_a_list(json_object_get(document, "trialJobSpec"));
    return document ? decode(path, "HyperparameterTuningJob", document, err) : NULL;
}

json_t *job_file_load(const char *path, struct err *err)
{
    json_t *document = load(path, "workerPoolSpecs", err);
    if (!document)
        return NULL;
    bool is_whole = json_object_get(document, "jobSpec") || json_object_get(document, "job_spec");
    make_pools_a_list(is_whole ? json_object_get(document, "jobSpec") : document);
    json_t *message = decode(path, is_whole ? "CustomJob" : "CustomJobSpec", document, err);
    return message && !is_whole ? json_pack("{so}", "jobSpec", message) : message;
}
