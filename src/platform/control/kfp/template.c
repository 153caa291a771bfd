/* Reads a pipeline from the file that a job's templateUri names. */
#include <unistd.h>

#include "base/text.h"
#include "platform/bucket/objects.h"
#include "platform/control/kfp/pipeline_job.h"
#include "platform/schema/codec.h"
#include "platform/site/yaml.h"
#include "storage/uri.h"

#define MAX_TEMPLATE_BYTES (2 * MIB) /* as for a request */

/* YAML cannot hold the pairs of escapes by which JSON writes an emoji. */
json_t *pipeline_job_parse_template(struct slice text, struct err *err)
{
    slice_take_prefix(&text, SLICE("\xef\xbb\xbf"));
    json_t *json = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    return json ? json : yaml_parse(text, YAML_DUMPED, err);
}

static bool read_all(int fd, struct buf *text, struct err *err)
{
    char block[16 * KIB];
    ssize_t size = 0;
    while (!text->failed && (size = read(fd, block, sizeof block)) > 0)
        buf_add(text, (struct slice){block, (size_t)size});
    if (text->failed)
        return err_set(err, ERR_INVALID_ARGUMENT, "it is larger than %zu MiB", text->limit / MIB);
    return size == 0 || err_system(err, "cannot read it");
}

static bool download(struct buckets *buckets, const struct project *project, const char *text,
                     struct buf *out, struct err *err)
{
    struct uri uri;
    struct bucket bucket = {0};
    struct object object = {0};
    int fd = -1;
    bool ok = uri_parse(text, &uri, err) &&
              bucket_find_in_project(buckets, project, uri.bucket, &bucket, err) &&
              object_get(&bucket, uri.name, &(struct conditions){0}, 0, &object, &fd, err) &&
              (fd >= 0 || err_set(err, ERR_INVALID_ARGUMENT, "it is a folder")) &&
              read_all(fd, out, err);
    if (fd >= 0)
        close(fd);
    object_fini(&object);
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
