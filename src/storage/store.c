#include "storage/store.h"

#include "base/timestamp.h"
#include "storage/store_wire.h"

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

struct page_reader {
    bool (*read)(const struct page_reader *reader, const json_t *page, struct err *err);
    struct inventory *out;
    struct uri prefix;
    bool wants_any;
};

/* A page may be empty and still have a successor. */
static bool read_pages(const struct store *s, struct buf *url, const struct page_reader *reader,
                       struct err *err)
{
    size_t size = url->size, count = reader->out->count;
    json_t *token = NULL;
    bool ok = true;
    for (bool has_more = true; ok && has_more;) {
        json_t *page = ask(s, "GET", url, NULL, NULL, err);
        json_t *next = json_incref(json_object_get(page, "nextPageToken"));
        ok = page && reader->read(reader, page, err) &&
             (!json_equal(next, token) ||
              err_set(err, ERR_UNKNOWN, "the server's listing repeats a page without end"));
        has_more = json_slice(next).size && !(reader->wants_any && reader->out->count > count);
        url->size = size;
        wire_add_parameter(url, "pageToken", json_slice(next).data);
        json_decref(page);
        json_decref(token);
        token = next;
    }
    json_decref(token);
    return ok;
}

static bool read_buckets(const struct page_reader *reader, const json_t *page, struct err *err)
{
    size_t i;
    const json_t *bucket;
    json_array_foreach(json_object_get(page, "items"), i, bucket) {
        struct path uri = path_format(URI_SCHEME "%s/", json_get_string(bucket, "name"));
        struct item item = {uri.text, ITEM_FOLDER};
        timestamp_parse(json_slice(json_object_get(bucket, "updated")), &item.update_time_us);
        if (!inventory_add(reader->out, item, err))
            return false;
    }
    return true;
}

bool store_list_buckets(const struct store *s, const char *scheme, struct inventory *out,
                        struct err *err)
{
    struct buf url = api_url(s);
    buf_printf(&url, "/b");
    wire_add_parameter(&url, "project", s->project);
    bool ok = read_pages(s, &url, &(struct page_reader){read_buckets, out}, err);
    buf_fini(&url);
    return ok;
}

/* Callers cut the prefix off what is listed, so it must be there. */
static bool name_in_listing(const struct uri *prefix, const json_t *name, struct path *uri,
                            struct err *err)
{
    struct slice text = json_slice(name);
    *uri =
        path_format(URI_SCHEME "%.*s/%s", (int)prefix->bucket.size, prefix->bucket.data, text.data);
    struct uri parts;
    return (text.size && uri_parse(uri->text, &parts, err) && strlen(parts.name) == text.size &&
            slice_starts_with(text, slice_of(prefix->name))) ||
           err_set(err, ERR_UNKNOWN, "the server listed %s, which was not asked for", uri->text);
}

static bool read_objects(const struct page_reader *reader, const json_t *page, struct err *err)
{
    size_t i;
    const json_t *entry;
    struct path uri;
    json_array_foreach(json_object_get(page, "items"), i, entry) {
        struct item object = {uri.text};
        if (!name_in_listing(&reader->prefix, json_object_get(entry, "name"), &uri, err) ||
            !wire_read_object(entry, &object, err) || !inventory_add(reader->out, object, err))
            return false;
    }
    json_array_foreach(json_object_get(page, "prefixes"), i, entry) {
        if (!name_in_listing(&reader->prefix, entry, &uri, err) ||
            !inventory_add(reader->out, (struct item){uri.text, ITEM_FOLDER}, err))
            return false;
    }
    return true;
}

static const char *object_fields(unsigned flags)
{
    return flags & LIST_CHECKSUMS ? OBJECT_FIELDS ",crc32c" : OBJECT_FIELDS;
}

bool store_list(const struct store *s, const char *prefix, unsigned flags, struct inventory *out,
                struct err *err)
{
    struct page_reader reader = {read_objects, out, .wants_any = flags & LIST_ANY};
    if (!uri_parse(prefix, &reader.prefix, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b/%.*s/o?fields=nextPageToken,prefixes,items(%s)%s%s",
               (int)reader.prefix.bucket.size, reader.prefix.bucket.data, object_fields(flags),
               flags & LIST_DEEP ? "" : "&delimiter=%2F", flags & LIST_ANY ? "&maxResults=1" : "");
    wire_add_parameter(&url, "prefix", reader.prefix.name);
    bool ok = read_pages(s, &url, &reader, err);
    buf_fini(&url);
    return ok;
}

bool store_get(const struct store *s, const char *uri, unsigned flags, struct item *object,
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

static bool parse_bucket(const char *uri, struct slice *bucket, struct err *err)
{
    struct uri parts;
    if (!uri_parse(uri, &parts, err))
        return false;
    *bucket = parts.bucket;
    return !*parts.name ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s names something in a bucket, not a bucket", uri);
}

bool store_make_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct slice bucket;
    if (!parse_bucket(uri, &bucket, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b");
    wire_add_parameter(&url, "project", s->project);
    struct path body = path_format("{\"name\":\"%.*s\"}", (int)bucket.size, bucket.data);
    return change(s, "POST", &url, body.text, ERR_ALREADY_EXISTS, err);
}

bool store_remove_bucket(const struct store *s, const char *uri, struct err *err)
{
    struct slice bucket;
    if (!parse_bucket(uri, &bucket, err))
        return false;
    struct buf url = api_url(s);
    buf_printf(&url, "/b/%.*s", (int)bucket.size, bucket.data);
    return change(s, "DELETE", &url, NULL, ERR_NOT_FOUND, err);
}

bool store_remove(const struct store *s, const struct item *object, struct err *err)
{
    struct buf url = api_url(s);
    bool ok = wire_add_object(&url, object->name, err);
    wire_add_parameter(&url, "generation", object->version.text);
    json_t *answer = ok ? ask(s, "DELETE", &url, NULL, NULL, err) : NULL;
    ok = answer || err->code == ERR_NOT_FOUND;
    json_decref(answer);
    buf_fini(&url);
    return ok;
}

bool store_copy(const struct store *s, const struct item *object, const char *to_uri,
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
