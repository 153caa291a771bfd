/* A bucket's policy is kept because Vertex AI's SDK writes one, but it decides nothing: roles in
 * the project do. So what would mislead most is refused, and testPermissions answers from the
 * roles. */
#include "platform/api/storage/routes.h"
#include "platform/api/storage/vocabulary.h"

#define MAX_POLICY_BYTES (64 * KIB)

/* A policy's etag is bytes, in base64. */
static json_t *policy_etag_new(const struct bucket *bucket)
{
    struct buf text = BUF_WITH_LIMIT(KIB);
    base64_encode(&text, slice_of(revision_etag(bucket_revision(bucket)).text));
    json_t *etag = json_of_slice(buf_slice(&text));
    buf_fini(&text);
    return etag;
}

bool storage_buckets_get_policy(struct storage_request *r, struct err *err)
{
    json_t *bindings = json_object_get(r->bucket.settings, "bindings");
    r->reply = json_pack("{s:s, s:s+, s:i, s:o, s:o}", "kind", "storage#policy", "resourceId",
                         "projects/_/buckets/", r->bucket.name, "version", 1, "etag",
                         policy_etag_new(&r->bucket), "bindings",
                         bindings ? json_incref(bindings) : json_array());
    if (!r->batched_headers.data)
        exchange_add_header(
            r->call->exchange, "Warning",
            "299 - \"A bucket's policy is not enforced; roles in its project are\"");
    return true;
}

static bool check_binding(json_t *binding, struct err *err)
{
    const json_t *members = json_object_get(binding, "members"), *member;
    if (!vocabulary_apply(&binding_fields, binding, NULL, err))
        return false;
    if (!*json_get_string(binding, "role") || (members && !json_is_array(members)))
        return err_set(err, ERR_INVALID_ARGUMENT, "it needs a role and a list of members");
    size_t i;
    json_array_foreach(members, i, member) {
        if (!json_is_string(member))
            return err_set(err, ERR_INVALID_ARGUMENT, "its members must be strings");
        if (words_include("allUsers allAuthenticatedUsers", json_string_value(member)))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "\"%s\" is not supported: a bucket cannot be made public. Give people a "
                           "role in the project with `trainyard users`",
                           json_string_value(member));
    }
    return true;
}

static bool check_bindings(const json_t *bindings, struct err *err)
{
    if (!bindings)
        return true;
    if (!json_is_array(bindings) || json_dumpb(bindings, NULL, 0, JSON_COMPACT) > MAX_POLICY_BYTES)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"bindings\" must be a list of up to 64 KiB");
    for (size_t i = 0; i < json_array_size(bindings); i++)
        if (!check_binding(json_array_get(bindings, i), err))
            return err_wrap(err, "bindings[%zu]", i);
    return true;
}

static bool check_etag(const struct storage_request *r, struct err *err)
{
    json_t *current = policy_etag_new(&r->bucket);
    bool ok =
        !*json_get_string(r->body, "etag") || json_equal(json_object_get(r->body, "etag"), current);
    json_decref(current);
    return ok || err_set(err, ERR_CONDITION_FAILED,
                         "the bucket has changed since its policy was read; read it again");
}

bool storage_buckets_set_policy(struct storage_request *r, struct err *err)
{
    json_t *bindings = json_object_get(r->body, "bindings");
    if (!vocabulary_apply(&policy_fields, r->body, NULL, err) || !check_bindings(bindings, err))
        return false;
    struct txn *t = db_begin_write(r->call->platform->db);
    bool ok = bucket_reload(t, &r->bucket, err) && check_etag(r, err);
    if (ok) {
        json_object_set_new(r->bucket.settings, "bindings",
                            bindings ? json_incref(bindings) : json_array());
        bucket_save(t, &r->bucket);
    }
    return call_commit(r->call, t, ok, err) && storage_buckets_get_policy(r, err);
}

bool storage_buckets_test_permissions(struct storage_request *r, struct err *err)
{
    const struct call *call = r->call;
    json_t *held = json_array();
    r->reply =
        json_pack("{s:s, s:o}", "kind", "storage#testIamPermissionsResponse", "permissions", held);
    struct txn *t = db_begin_read(call->platform->db);
    for (size_t i = 0; i < r->query.count; i++) {
        const struct parameter *p = &r->query.items[i];
        if (strcmp(p->name, "permissions") == 0 &&
            access_allows(call->platform->access, t, &call->caller, r->bucket.project.number,
                          p->value))
            json_array_append_new(held, json_of_slice(slice_of(p->value)));
    }
    return db_end(t, true, err);
}
