#include "platform/api/storage/resources.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

#include "base/crc32c.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/api/storage/vocabulary.h"

/* For the files that jobs write. */
static const struct {
    const char *ending, *type;
} content_types[] = {
    {".csv", "text/csv"},   {".html", "text/html"},        {".jpeg", "image/jpeg"},
    {".jpg", "image/jpeg"}, {".json", "application/json"}, {".log", "text/plain"},
    {".png", "image/png"},  {".txt", "text/plain"},        {".yaml", "application/yaml"},
};

json_t *json_of_decimal(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

/* To the millisecond, as Cloud Storage has them. */
static json_t *json_of_time(int64_t time_us)
{
    return json_sprintf("%.23sZ", timestamp_format(time_us).text);
}

static const char *string_or(const json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_get_string(object, key);
    return *text ? text : otherwise;
}

const char *object_content_type(const struct object *object)
{
    const char *guess = "application/octet-stream";
    for (size_t i = 0; i < COUNT_OF(content_types); i++)
        if (slice_ends_with(slice_of(object->name), slice_of(content_types[i].ending)))
            guess = content_types[i].type;
    return string_or(object->attributes, "contentType", guess);
}

const char *object_storage_class(const struct bucket *bucket, const struct object *object)
{
    return string_or(object ? object->attributes : NULL, "storageClass",
                     string_or(bucket->settings, "storageClass", "STANDARD"));
}

json_t *bucket_resource_new(const struct storage_request *r, const struct bucket *bucket)
{
    char *location =
        (char *)call_format(r->call, "%s", string_or(bucket->settings, "location", "US"));
    for (char *c = location; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return json_pack(
        "{s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:s, s:s, s:s, s:s, s:o, s:o, s:O*, s:{s:{s:b}, s:s}}",
        "kind", "storage#bucket", "id", bucket->name, "name", bucket->name, "selfLink",
        json_sprintf("%s/storage/v1/b/%s", r->call->head->base_url, bucket->name), "projectNumber",
        json_of_decimal(bucket->project.number), "generation",
        json_of_decimal(bucket->create_time_us), "metageneration",
        json_of_decimal(bucket->metageneration), "etag",
        revision_etag(bucket_revision(bucket)).text, "location", location, "locationType",
        strchr(location, '-') ? "region" : "multi-region", "storageClass",
        object_storage_class(bucket, NULL), "timeCreated", json_of_time(bucket->create_time_us),
        "updated", json_of_time(bucket->update_time_us), "labels",
        json_object_get(bucket->settings, "labels"), "iamConfiguration", "uniformBucketLevelAccess",
        "enabled", true, "publicAccessPrevention", "enforced");
}

static void add_links(json_t *out, const char *base_url, const struct bucket *bucket,
                      const struct object *object)
{
    struct buf path = BUF_WITH_LIMIT(4 * OBJECT_NAME_MAX);
    buf_printf(&path, "/storage/v1/b/%s/o/", bucket->name);
    url_encode(&path, slice_of(object->name), "");
    json_object_set_new(out, "selfLink", json_sprintf("%s%s", base_url, buf_string(&path)));
    json_object_set_new(out, "mediaLink",
                        json_sprintf("%s/download%s?generation=%" PRId64 "&alt=media", base_url,
                                     buf_string(&path), object->revision.generation));
    buf_fini(&path);
}

json_t *object_resource_new(const struct storage_request *r, const struct bucket *bucket,
                            const struct object *object)
{
    const struct checksums *sums = &object->checksums;
    int64_t generation = object->revision.generation;
    const struct {
        const char *name;
        json_t *value;
    } members[] = {
        {"kind", json_string("storage#object")},
        {"id", json_sprintf("%s/%s/%" PRId64, bucket->name, object->name, generation)},
        {"name", json_string(object->name)},
        {"bucket", json_string(bucket->name)},
        {"generation", json_of_decimal(generation)},
        {"metageneration", json_of_decimal(object->revision.metageneration)},
        {"etag", json_string(revision_etag(object->revision).text)},
        {"size", json_of_decimal(object->file.size)},
        {"contentType", json_string(object_content_type(object))},
        {"storageClass", json_string(object_storage_class(bucket, object))},
        {"crc32c", sums->has_crc32c ? json_string(crc32c_format(sums->crc32c).text) : NULL},
        {"md5Hash", sums->has_md5 ? json_string(checksums_md5_text(sums).text) : NULL},
        {"timeCreated", json_of_time(generation)},
        {"timeFinalized", json_of_time(generation)},
        {"updated", json_of_time(object->update_time_us)},
    };
    json_t *out = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (members[i].value)
            json_object_set_new(out, members[i].name, members[i].value);
    add_links(out, r->call->head->base_url, bucket, object);
    if (object->attributes)
        json_object_update(out, object->attributes);
    return out;
}

bool reply_with_object(struct storage_request *r, const struct bucket *bucket,
                       struct object *object, bool ok)
{
    if (ok)
        r->reply = object_resource_new(r, bucket, object);
    object_fini(object);
    return ok;
}

static bool decode_exactly(struct slice text, void *bytes, size_t size)
{
    struct buf decoded = BUF_WITH_LIMIT(4 * MD5_BYTES);
    bool ok = base64_decode(&decoded, text) && !decoded.failed && decoded.size == size;
    if (ok)
        memcpy(bytes, decoded.data, size);
    buf_fini(&decoded);
    return ok;
}

static bool read_checksum(bool is_md5, struct slice text, struct checksums *given, struct err *err)
{
    struct checksums sums = *given;
    uint32_t big_endian = htobe32(sums.crc32c);
    if (!(is_md5 ? decode_exactly(text, sums.md5, MD5_BYTES)
                 : decode_exactly(text, &big_endian, sizeof big_endian)))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not %s in base64",
                       text_shown(text).text, is_md5 ? "an MD5" : "a CRC32C");
    sums.crc32c = be32toh(big_endian);
    sums.has_md5 |= is_md5;
    sums.has_crc32c |= !is_md5;
    if (!checksums_verify(given, &sums, err))
        return err_set(err, ERR_INVALID_ARGUMENT, "two different values are given for the %s",
                       is_md5 ? "MD5" : "CRC32C");
    *given = sums;
    return true;
}

bool checksums_read_fields(const json_t *fields, struct checksums *given, struct err *err)
{
    const json_t *crc32c = json_object_get(fields, "crc32c"),
                 *md5 = json_object_get(fields, "md5Hash");
    return (!crc32c || json_is_null(crc32c) ||
            read_checksum(false, json_slice(crc32c), given, err)) &&
           (!md5 || json_is_null(md5) || read_checksum(true, json_slice(md5), given, err));
}

bool checksums_read_header(const char *x_goog_hash, struct checksums *given, struct err *err)
{
    for (struct slice rest = slice_of(x_goog_hash ? x_goog_hash : ""); rest.size;) {
        struct slice value = slice_trim(slice_take_until(&rest, ','));
        struct slice kind = slice_take_until(&value, '=');
        bool is_md5 = slice_is_word(kind, "md5");
        if (!is_md5 && !slice_is_word(kind, "crc32c"))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "X-Goog-Hash may give crc32c and md5, not \"%s\"",
                           text_shown(kind).text);
        if (!read_checksum(is_md5, value, given, err))
            return false;
    }
    return true;
}

bool plan_read(const struct storage_request *r, struct slice content_type, struct object_plan *plan,
               struct err *err)
{
    const char *name = request_parameter(r, "name"),
               *encoding = request_parameter(r, "contentEncoding");
    plan->name = name ? name : json_get_string(r->body, "name");
    plan->attributes = json_object();
    if (!*plan->name)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the upload has no name; give one as the parameter or the field \"name\"");

    json_t *implied =
        json_pack("{s:o, s:o}", "contentType", json_of_slice(content_type), "contentEncoding",
                  json_of_slice(slice_of(encoding ? encoding : "")));
    if (*json_get_string(r->body, "contentType"))
        json_object_del(implied, "contentType");
    if (!encoding)
        json_object_del(implied, "contentEncoding");
    bool ok = vocabulary_apply(&object_fields, r->body, plan->attributes, err) &&
              vocabulary_apply(&object_fields, implied, plan->attributes, err) &&
              checksums_read_fields(r->body, &plan->given, err) &&
              checksums_read_header(request_header(r, "X-Goog-Hash"), &plan->given, err);
    json_decref(implied);
    return ok;
}
