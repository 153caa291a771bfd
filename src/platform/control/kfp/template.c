/* Reads a pipeline from the file that a job's templateUri names. */
#include "base/text.h"
#include "platform/bucket/objects.h"
#include "platform/control/kfp/pipeline_job.h"
#include "platform/schema/codec.h"
#include "platform/site/yaml.h"
#include "storage/uri.h"

#define MAX_TEMPLATE_BYTES (2 * MIB) /* as for a request */

/* These say where and how a pod is placed, and not what it is given. */
static bool is_placement(const char *setting)
{
    static const char *const known[] = {"imagePullPolicy", "nodeAffinity", "nodeSelector",
                                        "podAffinity",     "podMetadata",  "tolerations"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(setting, known[i]) == 0)
            return true;
    return false;
}

static bool check_platform(const json_t *platform, struct err *err)
{
    if (json_object_get(json_object_get(platform, "pipelineConfig"), "activeDeadlineSeconds"))
        return err_set(err, ERR_UNIMPLEMENTED, "activeDeadlineSeconds is for Kubernetes");
    json_t *executors = json_object_get(json_object_get(platform, "deploymentSpec"), "executors");
    json_t *settings, *value;
    const char *executor, *setting;
    json_object_foreach(executors, executor, settings)
        json_object_foreach(settings, setting, value)
            if (!is_placement(setting))
                return err_set(err, ERR_UNIMPLEMENTED,
                               "the executor \"%s\" has %s, which is for Kubernetes; a step here "
                               "has /gcs for files, and variables for secrets",
                               text_shown(slice_of(executor)).text,
                               text_shown(slice_of(setting)).text);
    return true;
}

/* After the spec the compiler may write a PlatformSpec, as it must for a workspace. */
static bool check_platforms(const json_t *document, struct err *err)
{
    json_t *platforms = json_object_get(document, "platforms"), *platform;
    const char *name;
    json_object_foreach(platforms, name, platform)
        if (!check_platform(platform, err))
            return false;
    return json_is_object(platforms) ||
           err_set(err, ERR_INVALID_ARGUMENT, "only a spec's `platforms` may follow it");
}

json_t *pipeline_job_parse_template(struct slice text, struct err *err)
{
    json_t *documents = yaml_parse_all(text, YAML_DUMPED, err);
    bool ok = documents != NULL;
    for (size_t i = 1; ok && i < json_array_size(documents); i++)
        ok = check_platforms(json_array_get(documents, i), err) ||
             err_wrap(err, "document %zu", i + 1);
    json_t *first = json_array_get(documents, 0);
    json_t *file = ok ? json_incref(first ? first : json_null()) : NULL;
    json_decref(documents);
    return file;
}

static bool download(struct buckets *buckets, const struct project *project, const char *text,
                     struct buf *out, struct err *err)
{
    struct uri uri;
    struct bucket bucket = {0};
    bool ok = uri_parse(text, &uri, err) &&
              bucket_find_in_project(buckets, project, uri.bucket, &bucket, err) &&
              object_read_whole(&bucket, uri.name, out, err);
    bucket_fini(&bucket);
    return ok;
}

/* KFP 1.8 wraps its spec in a job. The codec gives numbers their canonical form. */
static bool adopt(json_t *job, json_t *file, struct err *err)
{
    if (json_object_size(file) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "it holds no pipeline");
    json_t *inner = json_object_get(file, "pipelineSpec");
    json_t *plain = json_pack("{sO}", "pipelineSpec", inner ? inner : file);
    json_t *canonical = codec_from_json(
        message_type_find(SLICE("google.cloud.aiplatform.v1.PipelineJob")), plain, err);
    bool ok = canonical && json_object_update(job, canonical) == 0;
    json_decref(canonical);
    json_decref(plain);
    return ok;
}

bool pipeline_job_fetch_template(struct buckets *buckets, const struct project *project,
                                 json_t *job, struct err *err)
{
    const char *uri = json_get_string(job, "templateUri");
    if (!*uri || json_object_size(json_object_get(job, "pipelineSpec")))
        return true;
    if (!is_gs_uri(uri))
        return err_set(err, ERR_UNIMPLEMENTED,
                       "templateUri: the server fetches only from gs://; send the pipelineSpec");
    struct buf text = BUF_WITH_LIMIT(MAX_TEMPLATE_BYTES);
    json_t *file = download(buckets, project, uri, &text, err)
                       ? pipeline_job_parse_template(buf_slice(&text), err)
                       : NULL;
    bool ok = file && adopt(job, file, err);
    json_decref(file);
    buf_fini(&text);
    return ok || err_wrap(err, "templateUri: %s", text_shown(slice_of(uri)).text);
}
