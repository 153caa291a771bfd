#include "platform/control/kfp/step/outputs.h"

#include "base/text.h"
#include "platform/bucket/objects.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/value.h"

#define URI_MAX_BYTES 2048

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

/* Protobuf's JSON allows both spellings. */
static json_t *field(const json_t *message, const char *name, const char *other_name)
{
    json_t *value = json_object_get(message, name);
    return value ? value : json_object_get(message, other_name);
}

/* An empty object if there is no such file. */
static json_t *read_report(const struct output_files *files, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(EXECUTOR_OUTPUT_MAX_BYTES + 1);
    json_t *report = NULL;
    if (files->read(files->context, EXECUTOR_OUTPUT_FILE, &text, err))
        report = text.size ? value_parse_json(buf_slice(&text), err) : json_object();
    else if (err->code == ERR_NOT_FOUND)
        report = json_object();
    buf_fini(&text);
    if (json_is_object(report))
        return report;
    if (report)
        err_format(err, ERR_INVALID_ARGUMENT, "it must hold a JSON object");
    err_prefix(err, EXECUTOR_OUTPUT_FILE);
    json_decref(report);
    return NULL;
}

static json_t *read_parameter(const struct output_files *files, const json_t *report,
                              const char *name, const char *type, struct err *err)
{
    const json_t *reported =
        json_object_get(field(report, "parameterValues", "parameter_values"), name);
    if (reported)
        return value_conform(reported, type, err);
    struct buf text = BUF_WITH_LIMIT(PARAMETER_FILE_MAX_BYTES + 1);
    json_t *value = NULL;
    if (files->read(files->context, name, &text, err))
        value = value_parse(buf_slice(&text), type, err);
    else if (err->code == ERR_NOT_FOUND)
        err_format(err, ERR_FAILED_PRECONDITION,
                   "the step neither returned it nor wrote it, as a regular file, to its path");
    buf_fini(&text);
    return value;
}

/* Where the program says that it has put the artifact, if not where it was told to. */
static bool move_artifact(json_t *artifact, const json_t *reported, struct err *err)
{
    struct slice path = json_slice(field(reported, "customPath", "custom_path"));
    struct slice place = path.size ? path : json_slice(json_object_get(reported, "uri"));
    if (place.size > URI_MAX_BYTES)
        return invalid(err, "its URI is longer than %d bytes", URI_MAX_BYTES);
    if (slice_take_prefix(&place, SLICE("/gcs/")))
        json_object_set_new(artifact, "uri", json_sprintf("gs://%s", place.data));
    else if (path.size)
        return invalid(err, "its path %s is not under /gcs, and so ended with the job",
                       text_shown(path).text);
    else if (place.size)
        json_object_set_new(artifact, "uri", json_of_slice(place));
    return true;
}

static bool add_artifact(json_t *list, const char *name, const json_t *promised,
                         const json_t *reported, struct err *err)
{
    const json_t *type = json_object_get(promised, "type");
    const json_t *given = json_object_get(reported, "metadata");
    if (given && !json_is_null(given) && !json_is_object(given))
        return invalid(err, "its metadata must be a dictionary");
    json_t *metadata = json_is_object(given) ? value_tidy(given) : json_object();
    json_object_update_missing(metadata, json_object_get(promised, "metadata"));
    json_t *artifact =
        json_pack("{sO* ss sO* sO* sO* so}", "name",
                  json_array_size(list) ? NULL : json_object_get(promised, "name"), "displayName",
                  name, "uri", json_object_get(promised, "uri"), "schemaTitle",
                  json_object_get(type, "schemaTitle"), "schemaVersion",
                  json_object_get(type, "schemaVersion"), "metadata", metadata);
    json_array_append_new(list, artifact);
    return move_artifact(artifact, reported, err);
}

static const json_t *artifacts_in(const json_t *message, const char *name)
{
    return json_object_get(json_object_get(json_object_get(message, "artifacts"), name),
                           "artifacts");
}

/* One that was not reported is where it was promised, and needs no file. */
static bool add_artifacts(json_t *list, const char *name, const json_t *definition,
                          const json_t *promised, const json_t *reported, struct err *err)
{
    bool is_list = json_is_true(json_object_get(definition, "isArtifactList"));
    size_t count = json_array_size(reported), most = is_list ? OUTPUT_MAX_ARTIFACTS : 1;
    if (count > most)
        return invalid(err, "the step reported %zu, and it may have %zu", count, most);
    for (size_t i = 0; i < (is_list && reported ? count : 1); i++)
        if (!add_artifact(list, name, promised, json_array_get(reported, i), err))
            return false;
    return true;
}

static bool gather(const json_t *component, const json_t *promised, const json_t *report,
                   const struct output_files *files, json_t *outputs, struct err *err)
{
    const char *name;
    json_t *definition;
    json_object_foreach(component_defines(component, "outputDefinitions", "parameters"), name,
                        definition) {
        json_t *value = read_parameter(files, report, name, value_type_of(definition), err);
        if (json_object_set_new(json_object_get(outputs, "parameters"), name, value) != 0)
            return err_wrap(err, "the output parameter \"%s\"", name);
    }
    json_object_foreach(component_defines(component, "outputDefinitions", "artifacts"), name,
                        definition) {
        json_t *list = json_array();
        json_object_set_new(json_object_get(outputs, "artifacts"), name, list);
        if (!add_artifacts(list, name, definition, json_array_get(artifacts_in(promised, name), 0),
                           artifacts_in(report, name), err))
            return err_wrap(err, "the output artifact \"%s\"", name);
    }
    return true;
}

json_t *outputs_gather(const json_t *component, const json_t *promised,
                       const struct output_files *files, struct err *err)
{
    json_t *report = read_report(files, err);
    json_t *outputs = json_pack("{s{} s{}}", "parameters", "artifacts");
    bool ok = report && gather(component, promised, report, files, outputs, err);
    json_decref(report);
    if (ok)
        return outputs;
    json_decref(outputs);
    return NULL;
}

struct folder {
    struct bucket bucket;
    struct slice name;
};

static bool read_from_folder(void *context, const char *name, struct buf *out, struct err *err)
{
    const struct folder *folder = context;
    if (object_read_whole(&folder->bucket, path_join(folder->name.data, name).text, out, err))
        return true;
    if (err->code == ERR_INVALID_ARGUMENT)
        err_append(err, "; pass large outputs as artifacts' files");
    return false;
}

json_t *outputs_read(struct buckets *buckets, const struct step *step, const json_t *promised,
                     struct err *err)
{
    struct folder folder = {0};
    struct slice bucket;
    json_t *outputs = NULL;
    if (bucket_uri_parse(step->folder, &bucket, &folder.name, err) &&
        bucket_find_in_project(buckets, &step->authority.project, bucket, &folder.bucket, err))
        outputs = outputs_gather(step->component, promised,
                                 &(struct output_files){read_from_folder, &folder}, err);
    bucket_fini(&folder.bucket);
    return outputs;
}
