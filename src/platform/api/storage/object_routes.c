#include "platform/api/storage/resources.h"
#include "platform/api/storage/routes.h"
#include "platform/api/storage/vocabulary.h"
#include "platform/bucket/listing.h"

static bool asks_for_checksums(const char *fields)
{
    return fields && (strstr(fields, "crc32c") || strstr(fields, "md5Hash"));
}

/* Whether `fields` picks members of the objects, as in items(name,size), and no checksum. */
static bool leaves_out_checksums(const char *fields)
{
    return fields && !asks_for_checksums(fields) && !strchr(fields, '*') &&
           (strstr(fields, "items(") || strstr(fields, "items/") || !strstr(fields, "items"));
}

static void reply_with_page(struct storage_request *r, const struct listing *page)
{
    json_t *items = page->object_count ? json_array() : NULL;
    json_t *prefixes = page->prefix_count ? json_array() : NULL;
    for (size_t i = 0; i < page->object_count; i++)
        json_array_append_new(items, object_resource_new(r, &r->bucket, &page->objects[i]));
    for (size_t i = 0; i < page->prefix_count; i++)
        json_array_append_new(prefixes, json_of_slice(slice_of(page->prefixes[i])));
    r->reply = json_pack("{s:s, s:o*, s:o*}", "kind", "storage#objects", "prefixes", prefixes,
                         "items", items);
    if (page->resume_at)
        request_set_next_page(r, page->resume_at);
}

bool storage_objects_list(struct storage_request *r, struct err *err)
{
    const char *fields = request_parameter(r, "fields");
    struct listing_query query = {
        .prefix = request_parameter(r, "prefix"),
        .glob = request_parameter(r, "matchGlob"),
        .delimiter = request_parameter(r, "delimiter"),
        .start = request_parameter(r, "startOffset"),
        .end = request_parameter(r, "endOffset"),
        .wants_checksums = !leaves_out_checksums(fields),
        .needs_checksums = asks_for_checksums(fields),
    };
    struct listing page = {0};
    bool ok =
        request_read_switch(r, "includeTrailingDelimiter", &query.include_trailing_delimiter,
                            err) &&
        request_read_page(r, LISTING_MAX_ENTRIES, &query.max_entries, &query.resume_at, err) &&
        listing_read(&r->bucket, &query, &page, err);
    if (ok)
        reply_with_page(r, &page);
    listing_fini(&page);
    return ok;
}

bool storage_objects_get(struct storage_request *r, struct err *err)
{
    /* Clients ask whether an object exists with fields=name. */
    const char *fields = request_parameter(r, "fields");
    bool hashes = !fields || asks_for_checksums(fields) || strchr(fields, '*');
    struct object object = {0};
    bool ok = object_get(&r->bucket, r->object_name, &r->change.conditions,
                         hashes ? OBJECT_HASH_LIMIT : 0, &object, NULL, err);
    return reply_with_object(r, &r->bucket, &object, ok);
}

static bool patch(void *request, json_t *attributes, struct err *err)
{
    return vocabulary_apply(&object_fields, ((struct storage_request *)request)->body, attributes,
                            err);
}

static bool replace(void *request, json_t *attributes, struct err *err)
{
    json_t *components = json_incref(json_object_get(attributes, "componentCount"));
    json_object_clear(attributes);
    if (components)
        json_object_set_new(attributes, "componentCount", components);
    return patch(request, attributes, err);
}

bool storage_objects_patch(struct storage_request *r, struct err *err)
{
    struct object object = {0};
    bool ok = object_edit(&r->bucket, r->object_name, patch, &r->change, &object, err);
    return reply_with_object(r, &r->bucket, &object, ok);
}

bool storage_objects_update(struct storage_request *r, struct err *err)
{
    struct object object = {0};
    bool ok = object_edit(&r->bucket, r->object_name, replace, &r->change, &object, err);
    return reply_with_object(r, &r->bucket, &object, ok);
}

bool storage_objects_delete(struct storage_request *r, struct err *err)
{
    return object_delete(&r->bucket, r->object_name, &r->change, err);
}

bool storage_objects_move(struct storage_request *r, struct err *err)
{
    struct conditions source = {0};
    if (!request_read_source_conditions(r, &source, err) ||
        !request_allow(r, &r->bucket, r->object_name, "storage.objects.delete", err))
        return false;
    const char *detail = call_format(r->call, "moved from %s", r->call->resource);
    if (!request_allow(r, &r->bucket, r->to_object_name, "storage.objects.create", err))
        return false;
    r->call->detail = detail;
    struct object object = {0};
    bool ok = object_move(&r->bucket, r->object_name, &source, r->to_object_name, &r->change,
                          &object, err);
    return reply_with_object(r, &r->bucket, &object, ok);
}
