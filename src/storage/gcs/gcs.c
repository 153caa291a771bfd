/* Cloud Storage's JSON API, which both Google and Trainyard's server speak. */
#include "base/timestamp.h"
#include "storage/gcs/wire.h"
#include "storage/ranges.h"

#define JSON_BODY "Content-Type: application/json"

/* `body` may be NULL. */
static json_t *ask(const struct store *s, const char *method, struct buf *url, const char *body,
                   bool *was_repeated, struct err *err)
{
    struct http_request request = {
        method, buf_string(url), {body ? JSON_BODY : NULL}, .body = slice_of(body ? body : "")};
    struct http_answer answer;
    return buf_check(url, "the URL", err) && wire_send(s, request, &answer, was_repeated, err)
               ? http_answer_json(&answer, s->url, err)
               : NULL;
}

static struct buf api_url(const struct store *s)
{
    struct buf url = URL_BUF;
    buf_printf(&url, "%s/storage/v1", s->url);
    return url;
}

static bool read_buckets(const json_t *page, struct inventory *out, struct err *err)
{
    size_t i;
    const json_t *bucket;
    json_array_foreach(json_object_get(page, "items"), i, bucket) {
        struct path uri = path_format(URI_SCHEME "%s/", json_get_string(bucket, "name"));
        struct item item = {uri.text, ITEM_FOLDER};
        timestamp_parse(json_slice(json_object_get(bucket, "updated")), &item.update_time_us);
        if (!inventory_add(out, item, err))
            return false;
    }
    return true;
}

static bool read_objects(const json_t *page, const struct uri *prefix, struct inventory *out,
                         struct err *err)
{
    size_t i;
    const json_t *entry;
    struct path uri;
    json_array_foreach(json_object_get(page, "items"), i, entry) {
        struct item object = {uri.text};
        if (!driver_name_listed(prefix, json_slice(json_object_get(entry, "name")), &uri, err) ||
            !wire_read_object(entry, &object, err) || !inventory_add(out, object, err))
            return false;
    }
    json_array_foreach(json_object_get(page, "prefixes"), i, entry) {
        if (!driver_name_listed(prefix, json_slice(entry), &uri, err) ||
            !inventory_add(out, (struct item){uri.text, ITEM_FOLDER}, err))
            return false;
    }
    return true;
}

static const char *object_fields(unsigned flags)
{
    return flags & LIST_CHECKSUMS ? OBJECT_FIELDS ",crc32c" : OBJECT_FIELDS;
}

static void add_objects_query(struct buf *url, const struct uri *prefix, unsigned flags)
{
    buf_printf(url, "/%.*s/o?fields=nextPageToken,prefixes,items(%s)%s", (int)prefix->bucket.size,
               prefix->bucket.data, object_fields(flags),
               flags & LIST_DEEP ? "" : "&delimiter=%2F");
    wire_add_parameter(url, "prefix", prefix->name);
}

static bool list(const struct store *s, const char *prefix, unsigned flags, struct store_page *page,
                 struct inventory *out, struct err *err)
{
    struct uri parts;
    bool of_buckets = is_scheme(prefix);
    if (!of_buckets && !uri_parse(prefix, &parts, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b");
    if (of_buckets)
        wire_add_parameter(&url, "project", s->project);
    else
        add_objects_query(&url, &parts, flags);
    if (page->most)
        buf_printf(&url, "&maxResults=%zu", page->most);
    if (page->start && *page->start)
        wire_add_parameter(&url, "startOffset", page->start);
    if (*page->token)
        wire_add_parameter(&url, "pageToken", page->token);
    json_t *answer = ask(s, "GET", &url, NULL, NULL, err);
    bool ok =
        answer &&
        (of_buckets ? read_buckets(answer, out, err) : read_objects(answer, &parts, out, err)) &&
        driver_turn_page(page, json_slice(json_object_get(answer, "nextPageToken")), err);
    json_decref(answer);
    buf_fini(&url);
    return ok;
}

static bool get(const struct store *s, const char *uri, unsigned flags, struct item *object,
                struct err *err)
{
    struct buf url = api_url(s);
    bool ok = wire_add_object(&url, uri, err);
    wire_add_parameter(&url, "fields", object_fields(flags));
    json_t *resource = ok ? ask(s, "GET", &url, NULL, NULL, err) : NULL;
    object->name = uri;
    ok = resource && wire_read_object(resource, object, err);
    json_decref(resource);
    buf_fini(&url);
    return ok;
}

/* A try whose answer was lost may have worked, and then the next one fails with `echo`. Releases
 * the URL. */
static bool change(const struct store *s, const char *method, struct buf *url, const char *body,
                   enum err_code echo, struct err *err)
{
    bool was_repeated = false;
    json_t *answer = ask(s, method, url, body, &was_repeated, err);
    bool ok = answer || (was_repeated && err->code == echo);
    json_decref(answer);
    buf_fini(url);
    return ok;
}

static bool make_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct uri parts;
    if (!driver_parse_bucket(uri, &parts, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b");
    wire_add_parameter(&url, "project", s->project);
    struct path body =
        path_format("{\"name\":\"%.*s\"}", (int)parts.bucket.size, parts.bucket.data);
    return change(s, "POST", &url, body.text, ERR_ALREADY_EXISTS, err);
}

static bool remove_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct uri parts;
    if (!driver_parse_bucket(uri, &parts, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b/%.*s", (int)parts.bucket.size, parts.bucket.data);
    return change(s, "DELETE", &url, NULL, ERR_NOT_FOUND, err);
}

static bool is_replaced(const struct store *s, const struct item *object)
{
    struct item now;
    struct err ignored;
    return get(s, object->name, 0, &now, &ignored) && !version_equal(now.version, object->version);
}

/* Naming the generation would destroy it, in a bucket that is meant to keep old ones. */
static bool remove_object(const struct store *s, const struct item *object, struct err *err)
{
    struct buf url = api_url(s);
    bool ok = wire_add_object(&url, object->name, err);
    wire_add_parameter(&url, s->services ? "ifGenerationMatch" : "generation",
                       object->version.text);
    json_t *answer = ok ? ask(s, "DELETE", &url, NULL, NULL, err) : NULL;
    ok = answer || err->code == ERR_NOT_FOUND ||
         (err->code == ERR_FAILED_PRECONDITION && is_replaced(s, object));
    json_decref(answer);
    buf_fini(&url);
    return ok;
}

static bool copy(const struct store *s, const struct item *object, const char *to_uri,
                 struct err *err)
{
    struct buf url = api_url(s);
    bool ok = wire_add_object(&url, object->name, err);
    buf_printf(&url, "/rewriteTo");
    ok = ok && wire_add_object(&url, to_uri, err);
    wire_add_parameter(&url, "sourceGeneration", object->version.text);
    size_t size = url.size;
    for (bool is_done = false; ok && !is_done;) {
        json_t *answer = ask(s, "POST", &url, "{}", NULL, err);
        const char *token = json_get_string(answer, "rewriteToken");
        is_done = json_is_true(json_object_get(answer, "done"));
        ok = answer && (is_done || *token ||
                        err_set(err, ERR_UNKNOWN, "the server neither finished nor goes on"));
        url.size = size;
        wire_add_parameter(&url, "rewriteToken", token);
        json_decref(answer);
    }
    buf_fini(&url);
    return ok;
}

static bool try_range(const struct store *s, const struct item *object, struct http_request request,
                      struct http_answer *answer, struct err *err)
{
    struct buf url = URL_BUF;
    buf_printf(&url, "%s/download/storage/v1", s->url);
    bool ok = wire_add_object(&url, object->name, err);
    buf_printf(&url, "?alt=media");
    wire_add_parameter(&url, "generation", object->version.text);
    request.url = buf_string(&url);
    /* This gets the bytes as they are stored, which is what the checksum covers. */
    http_request_add_header(&request, "Accept-Encoding: gzip");
    ok = ok && wire_try(s, request, answer, err);
    buf_fini(&url);
    return ok;
}

static struct sum_claim read_claim(const struct store *s, const struct http_answer *answer)
{
    /* Google sends each hash in a header of its own, and we send them in one. */
    for (struct slice lines = answer->headers; lines.size;) {
        struct http_answer line = {.headers = slice_take_until(&lines, '\n')};
        for (struct slice rest = http_answer_header(&line, "X-Goog-Hash"); rest.size;) {
            struct slice hash = slice_trim(slice_take_until(&rest, ','));
            if (slice_take_prefix(&hash, SLICE("crc32c=")))
                return sum_claim_of(SUM_CRC32C, hash);
        }
    }
    return (struct sum_claim){SUM_NONE};
}

static bool download(const struct store *s, const struct item *object, uint64_t offset,
                     uint64_t size, struct channel to, struct err *err)
{
    struct range_source source = {object, try_range, read_claim, sum_claim_of_item(object)};
    return ranges_download(s, &source, offset, size, to, err);
}

const struct driver gcs_driver = {
    .make_bucket = make_bucket,
    .remove_bucket = remove_bucket,
    .list = list,
    .get = get,
    .remove = remove_object,
    .download = download,
    .upload = gcs_upload,
    .check_upload = gcs_check_upload,
    .copy = copy,
    .most_copied_bytes = UINT64_MAX,
};
