#include "platform/api/storage/resources.h"
#include "platform/api/storage/routes.h"
#include "platform/api/storage/vocabulary.h"

#define MAX_BUCKETS_IN_PAGE 1000

static bool allow_in_project(struct storage_request *r, const char *permission,
                             const char *resource, struct err *err)
{
    const char *project = request_parameter(r, "project");
    if (!project || !*project)
        return err_set(err, ERR_INVALID_ARGUMENT, "the parameter \"project\" is required");
    return call_allow(r->call, slice_of(project), permission, resource, err);
}

bool storage_buckets_insert(struct storage_request *r, struct err *err)
{
    const char *name = json_get_string(r->body, "name");
    json_t *settings = json_object();
    bool ok =
        bucket_check_name(slice_of(name), err) &&
        vocabulary_apply(&bucket_fields, r->body, settings, err) &&
        allow_in_project(r, "storage.buckets.create", call_format(r->call, "gs://%s", name), err) &&
        bucket_create(request_store(r), &r->call->project, name, settings, &r->change, &r->bucket,
                      err);
    if (ok)
        r->reply = bucket_resource_new(r, &r->bucket);
    json_decref(settings);
    return ok;
}

bool storage_buckets_list(struct storage_request *r, struct err *err)
{
    const char *prefix = request_parameter(r, "prefix"), *from = "";
    size_t size;
    if (!allow_in_project(r, "storage.buckets.list", "gs://", err) ||
        !request_read_page(r, MAX_BUCKETS_IN_PAGE, &size, &from, err))
        return false;
    prefix = prefix ? prefix : "";
    from = strcmp(prefix, from) > 0 ? prefix : from;

    json_t *items = json_array();
    r->reply = json_pack("{s:s, s:o}", "kind", "storage#buckets", "items", items);
    struct bucket *bucket = &r->bucket;
    struct txn *t = db_begin_read(r->call->platform->db);
    while (bucket_find_next(request_store(r), t, r->call->project.number, from, bucket) &&
           slice_starts_with(slice_of(bucket->name), slice_of(prefix))) {
        if (json_array_size(items) == size) {
            request_set_next_page(r, bucket->name);
            break;
        }
        json_array_append_new(items, bucket_resource_new(r, bucket));
        from = call_format(r->call, "%s\x01", bucket->name);
    }
    return db_end(t, true, err);
}

static bool check_conditions(const struct storage_request *r, struct err *err)
{
    return conditions_check(&r->change.conditions, bucket_revision(&r->bucket), r->bucket.name,
                            err);
}

bool storage_buckets_get(struct storage_request *r, struct err *err)
{
    r->reply = bucket_resource_new(r, &r->bucket);
    return check_conditions(r, err);
}

static bool edit(struct storage_request *r, bool replaces, struct err *err)
{
    struct txn *t = db_begin_write(r->call->platform->db);
    bool ok = bucket_reload(t, &r->bucket, err) && check_conditions(r, err);
    if (ok && replaces)
        json_object_del(r->bucket.settings, "labels");
    ok = ok && vocabulary_apply(&bucket_fields, r->body, r->bucket.settings, err);
    if (ok)
        bucket_save(t, &r->bucket);
    if (!call_commit(r->call, t, ok, err))
        return false;
    r->reply = bucket_resource_new(r, &r->bucket);
    return true;
}

bool storage_buckets_patch(struct storage_request *r, struct err *err)
{
    return edit(r, false, err);
}

bool storage_buckets_update(struct storage_request *r, struct err *err)
{
    return edit(r, true, err);
}

bool storage_buckets_delete(struct storage_request *r, struct err *err)
{
    return bucket_delete(&r->bucket, &r->change, err);
}

bool storage_buckets_get_layout(struct storage_request *r, struct err *err)
{
    json_t *bucket = bucket_resource_new(r, &r->bucket);
    r->reply = json_pack("{s:s, s:s, s:O, s:O, s:{s:b}}", "kind", "storage#storageLayout", "bucket",
                         r->bucket.name, "location", json_object_get(bucket, "location"),
                         "locationType", json_object_get(bucket, "locationType"),
                         "hierarchicalNamespace", "enabled", false);
    json_decref(bucket);
    return true;
}

/* None can be made, but `gcloud storage rm -r` asks. */
bool storage_managed_folders_list(struct storage_request *r, struct err *err)
{
    r->reply = json_pack("{s:s}", "kind", "storage#managedFolders");
    return true;
}
