#include "platform/api/storage/routes.h"

#include "base/text.h"
#include "platform/api/storage/vocabulary.h"

#define BUCKET_PATH "/storage/v1/b/BUCKET"
#define OBJECT_PATH BUCKET_PATH "/o/OBJECT"
#define UPLOAD_PATH "/upload" BUCKET_PATH "/o"

#define IF_METAGENERATION "ifMetagenerationMatch ifMetagenerationNotMatch"
#define IF_EITHER "ifGenerationMatch ifGenerationNotMatch " IF_METAGENERATION
#define IF_SOURCE                                                                                  \
    "ifSourceGenerationMatch ifSourceGenerationNotMatch ifSourceMetagenerationMatch "              \
    "ifSourceMetagenerationNotMatch"
#define ONE_OBJECT "generation " IF_EITHER
#define NEW_UPLOAD "uploadType name contentEncoding " IF_EITHER
#define SESSION "uploadType name upload_id"

/* The first that matches is taken. */
const struct storage_route storage_routes[] = {
    {"buckets.insert", "POST", "/storage/v1/b", NULL, NULL, "project", storage_buckets_insert},
    {"buckets.list", "GET", "/storage/v1/b", NULL, NULL, "project prefix maxResults pageToken",
     storage_buckets_list},
    {"buckets.get", "GET", BUCKET_PATH, NULL, "storage.buckets.get", IF_METAGENERATION,
     storage_buckets_get},
    {"buckets.patch", "PATCH", BUCKET_PATH, NULL, "storage.buckets.update", IF_METAGENERATION,
     storage_buckets_patch},
    {"buckets.update", "PUT", BUCKET_PATH, NULL, "storage.buckets.update", IF_METAGENERATION,
     storage_buckets_update},
    {"buckets.delete", "DELETE", BUCKET_PATH, NULL, "storage.buckets.delete", IF_METAGENERATION,
     storage_buckets_delete},
    {"buckets.getStorageLayout", "GET", BUCKET_PATH "/storageLayout", NULL, "storage.objects.list",
     "prefix", storage_buckets_get_layout},
    {"buckets.getIamPolicy", "GET", BUCKET_PATH "/iam", NULL, "storage.buckets.getIamPolicy", "",
     storage_buckets_get_policy},
    {"buckets.setIamPolicy", "PUT", BUCKET_PATH "/iam", NULL, "storage.buckets.setIamPolicy", "",
     storage_buckets_set_policy},
    {"buckets.testIamPermissions", "GET", BUCKET_PATH "/iam/testPermissions", NULL, NULL,
     "permissions", storage_buckets_test_permissions},
    {"managedFolders.list", "GET", BUCKET_PATH "/managedFolders", NULL, "storage.objects.list",
     "prefix pageSize pageToken", storage_managed_folders_list},

    {"objects.list", "GET", BUCKET_PATH "/o", NULL, "storage.objects.list",
     "prefix delimiter includeTrailingDelimiter startOffset endOffset matchGlob maxResults "
     "pageToken",
     storage_objects_list},
    {"objects.get", "GET HEAD", OBJECT_PATH, "alt=media", "storage.objects.get", ONE_OBJECT,
     .take_over = storage_download},
    {"objects.get", "GET HEAD", "/download" OBJECT_PATH, NULL, "storage.objects.get", ONE_OBJECT,
     .take_over = storage_download},
    {"objects.get", "GET HEAD", OBJECT_PATH, NULL, "storage.objects.get", ONE_OBJECT,
     storage_objects_get},
    {"objects.patch", "PATCH", OBJECT_PATH, NULL, "storage.objects.update", ONE_OBJECT,
     storage_objects_patch},
    {"objects.update", "PUT", OBJECT_PATH, NULL, "storage.objects.update", ONE_OBJECT,
     storage_objects_update},
    {"objects.delete", "DELETE", OBJECT_PATH, NULL, "storage.objects.delete", ONE_OBJECT,
     storage_objects_delete},
    {"objects.copy", "POST", OBJECT_PATH "/copyTo/b/TO_BUCKET/o/TO_OBJECT", NULL,
     "storage.objects.get", "sourceGeneration " IF_EITHER " " IF_SOURCE, storage_objects_copy},
    {"objects.rewrite", "POST", OBJECT_PATH "/rewriteTo/b/TO_BUCKET/o/TO_OBJECT", NULL,
     "storage.objects.get",
     "rewriteToken maxBytesRewrittenPerCall sourceGeneration " IF_EITHER " " IF_SOURCE,
     storage_objects_rewrite},
    {"objects.move", "POST", OBJECT_PATH "/moveTo/o/TO_OBJECT...", NULL, "storage.objects.get",
     IF_EITHER " " IF_SOURCE, storage_objects_move},
    {"objects.compose", "POST", OBJECT_PATH "/compose", NULL, "storage.objects.create", IF_EITHER,
     storage_objects_compose},

    {"an upload's chunk or status", "PUT POST", UPLOAD_PATH, "upload_id", NULL, SESSION,
     .take_over = storage_resumable_continue, .is_own_credential = true},
    {"cancelling an upload", "DELETE", UPLOAD_PATH, "upload_id", NULL, SESSION,
     .take_over = storage_resumable_cancel, .is_own_credential = true},
    {"objects.insert", "POST", UPLOAD_PATH, "uploadType=resumable", "storage.objects.create",
     NEW_UPLOAD, .take_over = storage_resumable_start},
    {"objects.insert", "POST", UPLOAD_PATH, "uploadType=multipart", "storage.objects.create",
     NEW_UPLOAD, .take_over = storage_upload_multipart},
    {"objects.insert", "POST", UPLOAD_PATH, NULL, "storage.objects.create", NEW_UPLOAD,
     .take_over = storage_upload_media},

    {"a batch", "POST", "/batch/storage/v1", NULL, NULL, "", .take_over = storage_batch},
    {"the XML API's download", "GET HEAD", "/BUCKET/OBJECT...", NULL, "storage.objects.get",
     "generation", .take_over = storage_download},
};

const size_t storage_route_count = COUNT_OF(storage_routes);

static const char **slot_of(struct storage_request *r, struct slice word)
{
    return slice_equal(word, SLICE("BUCKET"))      ? &r->bucket_name
           : slice_equal(word, SLICE("OBJECT"))    ? &r->object_name
           : slice_equal(word, SLICE("TO_BUCKET")) ? &r->to_bucket_name
           : slice_equal(word, SLICE("TO_OBJECT")) ? &r->to_object_name
                                                   : NULL;
}

/* Segments are decoded only once they are split, so a name can hold anything. */
static bool match_path(struct storage_request *r, const char *pattern, struct slice path)
{
    r->bucket_name = r->object_name = r->to_bucket_name = r->to_object_name = NULL;
    for (struct slice words = slice_of(pattern); words.size;) {
        struct slice word = slice_take_until(&words, '/'), segment = path;
        if (slice_take_suffix(&word, SLICE("...")))
            path = SLICE("");
        else
            segment = slice_take_until(&path, '/');
        const char **slot = slot_of(r, word);
        if (slot ? segment.size == 0 : !slice_equal(word, segment))
            return false;
        if (slot)
            *slot = url_decode(r->call->arena, segment);
    }
    return path.size == 0;
}

static bool match_query(const struct storage_request *r, const char *only_with)
{
    if (!only_with)
        return true;
    struct slice wanted = slice_of(only_with), name = slice_take_until(&wanted, '=');
    const char *value = request_parameter(r, arena_copy(r->call->arena, name).data);
    return value && (wanted.size == 0 || slice_equal(slice_of(value), wanted));
}

static bool is_json_api(struct slice path)
{
    static const char *const roots[] = {"/storage/v1/", "/upload/storage/v1/",
                                        "/download/storage/v1/", "/batch/storage/v1"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (slice_starts_with(path, slice_of(roots[i])))
            return true;
    return false;
}

static struct slice plain_path(const char *path)
{
    bool is_gclouds = slice_starts_with(slice_of(path), SLICE("/resumable/upload/"));
    return slice_of(path + (is_gclouds ? strlen("/resumable") : 0));
}

bool route_is_json_api(const char *path)
{
    return is_json_api(plain_path(path));
}

bool route_find(struct storage_request *r, struct err *err)
{
    struct slice path = plain_path(r->path);
    if (!url_decode(r->call->arena, path))
        return err_set(err, ERR_INVALID_ARGUMENT, "the path has a bad %% escape, or one for NUL");
    bool is_json = is_json_api(path);
    for (size_t i = 0; i < storage_route_count; i++) {
        r->route = &storage_routes[i];
        if (is_json_api(slice_of(r->route->path)) == is_json &&
            words_include(r->route->methods, r->method) && match_query(r, r->route->only_with) &&
            match_path(r, r->route->path, path))
            return true;
    }
    r->route = NULL;
    return err_set(err, ERR_UNIMPLEMENTED, "Trainyard's Cloud Storage has no method %s %s%s",
                   text_shown(slice_of(r->method)).text, text_shown(path).text,
                   is_json ? "" : "; of the XML API it has only downloads, so use the JSON API");
}

static bool check_parameters(const struct storage_request *r, struct err *err)
{
    for (size_t i = 0; i < r->query.count; i++) {
        const struct parameter *p = &r->query.items[i];
        if (!words_include(r->route->parameters, p->name) &&
            !vocabulary_check_text(&common_parameters, p->name, p->value, r->route->parameters,
                                   err))
            return err_wrap(err, "%s", r->route->name);
    }
    const char *alt = request_parameter(r, "alt");
    return !alt || strcmp(alt, "json") == 0 ||
           (strcmp(alt, "media") == 0 && r->route->take_over == storage_download) ||
           err_set(err, ERR_INVALID_ARGUMENT, "alt must be json, or media for a download");
}

static bool check_headers(const struct storage_request *r, struct err *err)
{
    for (const struct term *term = request_headers.terms; term->names; term++) {
        for (struct slice rest = slice_of(term->names);
             term->treatment == TERM_REFUSED && rest.size;) {
            const char *name = arena_copy(r->call->arena, slice_take_until(&rest, ' ')).data;
            const char *value = request_header(r, name);
            if (value && !vocabulary_check_text(&request_headers, name, value, "", err))
                return false;
        }
    }
    return true;
}

bool route_admit(struct storage_request *r, struct err *err)
{
    const struct storage_route *route = r->route;
    if (!check_parameters(r, err) || !check_headers(r, err) || !request_read_conditions(r, err))
        return false;
    if (!r->bucket_name || route->is_own_credential)
        return true;
    return bucket_find(request_store(r), r->bucket_name, &r->bucket, err) &&
           (!route->permission ||
            request_allow(r, &r->bucket, r->object_name, route->permission, err));
}

bool route_confirm(struct storage_request *r, struct err *err)
{
    const char *permission = r->route->permission;
    return permission ? request_allow(r, &r->bucket, r->object_name, permission, err)
                      : call_confirm(r->call, err);
}
