/* Models and their versions, as the API has them. What they mean is in registry/catalog.h. */
#include "platform/api/own_api.h"
#include "platform/api/rpc/checks.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/model_names.h"
#include "platform/api/rpc/model_transfers.h"
#include "platform/api/rpc/operations.h"
#include "platform/api/rpc/paging.h"
#include "platform/api/rpc/selectors.h"
#include "platform/registry/catalog.h"
#include "platform/registry/model_rules.h"
#include "platform/schema/mask.h"

static void name_by_version(json_t *model)
{
    json_object_set_new(
        model, "name",
        json_sprintf("%s@%s", json_get_string(model, "name"), json_get_string(model, "versionId")));
}

/* One that was asked for by its version has that in its name. */
static json_t *fetch(struct rpc *rpc, struct txn *t, const struct model_name *name, struct err *err)
{
    struct model_version version;
    json_t *model =
        model_name_fetch(rpc->call, t, name, &version, err) ? json_incref(version.model) : NULL;
    model_version_fini(&version);
    if (model && *name->tag)
        name_by_version(model);
    return model;
}

static json_t *get(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    if (!model_name_allow(rpc, rpc_string(rpc, "name"), "", ANY_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    return own_end_read(t, fetch(rpc, t, &name, err), err);
}

static json_t *list_under(struct rpc *rpc, const struct name *parent, bool of_versions,
                          struct err *err)
{
    struct filter *filter;
    struct paging paging;
    if (!selectors_parse(rpc->call->arena, kind_type(rpc->kind), NULL, rpc_string(rpc, "filter"),
                         &filter, err) ||
        !paging_start(&paging, rpc, parent->text, PAGE_DEFAULT_COUNT, err))
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_t *model = of_versions ? name_fetch(rpc->call, t, parent, err) : NULL;
    bool ok =
        (model || !of_versions) &&
        paging_list(&paging, t, parent, of_versions ? VERSION_COLLECTION : "models", filter, err);
    json_decref(model);
    for (size_t i = 0; ok && i < json_array_size(paging.page.items); i++) {
        registry_complete(t, json_array_get(paging.page.items, i));
        if (of_versions)
            name_by_version(json_array_get(paging.page.items, i));
    }
    ok = db_end(t, ok, err) && kind_present_all(rpc, paging.page.items, err);
    return paging_finish(&paging, ok);
}

static json_t *list(struct rpc *rpc, struct err *err)
{
    struct name location;
    return kind_allow_parent(rpc, ANY_REGION, &location, err)
               ? list_under(rpc, &location, false, err)
               : NULL;
}

static json_t *list_versions(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    if (!model_name_allow(rpc, rpc_string(rpc, "name"), "", ANY_REGION, &name, err))
        return NULL;
    if (!*rpc_string(rpc, "orderBy"))
        json_object_set_new(rpc->request, "orderBy", json_string("create_time"));
    return list_under(rpc, &name.model, true, err);
}

static bool check_changeable(const char *field, bool of_version, struct err *err)
{
    bool is_models = strcmp(field, "displayName") == 0 || strcmp(field, "description") == 0;
    if (is_models || strcmp(field, "versionDescription") == 0)
        return is_models != of_version ||
               err_set(err, ERR_FAILED_PRECONDITION, "%s belongs to %s", field,
                       is_models ? "the model, so name that with no @VERSION"
                                 : "a version, so name one with @VERSION");
    return strcmp(field, "labels") == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "an update cannot change %s; it can change displayName, description, "
                   "versionDescription, labels",
                   field);
}

/* Adds to `changes` the members that the request would change, with null for one that it clears. */
static bool find_changes(const struct rpc *rpc, const json_t *stored, bool of_version,
                         json_t *changes, struct err *err)
{
    const struct message_type *type = kind_type(rpc->kind);
    json_t *updated = json_deep_copy(stored);
    bool ok = mask_update(type, rpc_string(rpc, "updateMask"), rpc->resource, updated, err) &&
              check_resource(type, updated, err) && model_check(updated, err);
    for (size_t i = 0; ok && i < message_field_count(type); i++) {
        const char *field = message_field_facts(message_field_at(type, i)).json_name;
        json_t *was = json_object_get(stored, field), *is = json_object_get(updated, field);
        if (was == is || json_equal(was, is) || strcmp(field, "name") == 0 ||
            strcmp(field, "etag") == 0)
            continue;
        ok = check_changeable(field, of_version, err);
        json_object_set(changes, field, is ? is : json_null());
    }
    json_decref(updated);
    return ok;
}

static json_t *update(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    if (!model_name_allow(rpc, json_get_string(rpc->resource, "name"), "", ONE_REGION, &name, err))
        return NULL;
    rpc->call->detail = rpc_string(rpc, "updateMask");
    struct txn *t = db_begin_write(rpc->call->platform->db);
    struct model_version version;
    json_t *changes = json_object();
    bool ok = model_name_fetch(rpc->call, t, &name, &version, err) &&
              find_changes(rpc, version.model, *name.tag, changes, err) &&
              (*name.tag ? registry_update_version : registry_update_model)(
                  t, &version, changes, json_get_string(rpc->resource, "etag"), err);
    json_decref(changes);
    model_version_fini(&version);
    return kind_commit(rpc, t, ok ? fetch(rpc, t, &name, err) : NULL, err);
}

static bool allow_version(struct rpc *rpc, struct model_name *name, struct err *err)
{
    return model_name_allow(rpc, rpc_string(rpc, "name"), "", ONE_REGION, name, err) &&
           (*name->tag ||
            err_set(err, ERR_INVALID_ARGUMENT, "name a version, as in %s@1", name->model.text));
}

static json_t *merge_aliases(struct rpc *rpc, struct err *err)
{
    struct call *call = rpc->call;
    struct model_name name;
    if (!allow_version(rpc, &name, err))
        return NULL;
    const json_t *aliases = json_object_get(rpc->request, "versionAliases");
    struct txn *t = db_begin_write(call->platform->db);
    struct model_version version;
    bool ok = model_name_fetch(call, t, &name, &version, err) &&
              registry_merge_aliases(t, version.name, aliases, err);
    model_version_fini(&version);
    if (ok) { /* the alias in its name may have gone */
        name.tag = strrchr(version.name, '@') + 1;
        call->resource = call_format(call, "%s", version.name);
        call->detail = "aliases";
        for (size_t i = 0; i < json_array_size(aliases); i++)
            call->detail = call_format(call, "%s %s", call->detail,
                                       json_string_value(json_array_get(aliases, i)));
    }
    return kind_commit(rpc, t, ok ? fetch(rpc, t, &name, err) : NULL, err);
}

static json_t *conclude_deletion(struct rpc *rpc, struct txn *t, const struct name *model, bool ok,
                                 struct err *err)
{
    struct name location = name_of_location(rpc->call, model);
    return kind_commit(rpc, t,
                       ok ? operation_add_done(rpc, t, &location, json_object(), err) : NULL, err);
}

static json_t *delete_model(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    if (!model_name_allow(rpc, rpc_string(rpc, "name"), "", ONE_REGION, &name, err))
        return NULL;
    if (*name.tag) {
        err_format(err, ERR_INVALID_ARGUMENT,
                   "DeleteModel deletes every version, so name the model with no @%s, or use "
                   "DeleteModelVersion",
                   name.tag);
        return NULL;
    }
    struct txn *t = db_begin_write(rpc->call->platform->db);
    return conclude_deletion(rpc, t, &name.model, registry_delete_model(t, name.model.text, err),
                             err);
}

static json_t *delete_version(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    if (!allow_version(rpc, &name, err))
        return NULL;
    const char *version = call_format(rpc->call, "%s@%s", name.model.text, name.tag);
    struct txn *t = db_begin_write(rpc->call->platform->db);
    return conclude_deletion(rpc, t, &name.model, registry_delete_version(t, version, err), err);
}

static const struct kind kind = {
    .collection = "models",
    .type = VERTEX "Model",
    .rules = model_rules,
    .wakes_control = true,
    .check = model_check,
};

#define AS_CALLER "the files are read with the caller's own permissions"

static const struct field_rule rules[] = {
    {"name", HONOURED},
    {"parent", HONOURED},
    {"parentModel", HONOURED},
    {"modelId", HONOURED},
    {"sourceModel", HONOURED, "in the same project"},
    {"versionAliases", HONOURED},
    {"outputConfig", HONOURED},
    {"outputConfig.exportFormatId", HONOURED, "only `" MODEL_EXPORT_FORMAT "`"},

    {"outputConfig.imageDestination", REFUSED, "the registry holds no images"},
    {"serviceAccount", HARMLESS, AS_CALLER},
    {"customServiceAccount", HARMLESS, AS_CALLER},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {NULL},
};

#define MODELS VERTEX "ModelService/"

static const struct rpc_method methods[] = {
    {MODELS "UploadModel", "aiplatform.models.upload", model_upload, rules,
     "Needs `storage.objects.get` too. The files are copied, and checksummed."},
    {MODELS "CopyModel", "aiplatform.models.upload", model_copy, rules,
     "The copy shares the files, and has no evaluations."},
    {MODELS "GetModel", "aiplatform.models.get", get, standard_rules},
    {MODELS "ListModels", "aiplatform.models.list", list, standard_rules,
     "Each as its default version."},
    {MODELS "ListModelVersions", "aiplatform.models.get", list_versions, standard_rules,
     "Oldest first, unless `orderBy` says otherwise."},
    {MODELS "UpdateModel", "aiplatform.models.update", update, standard_rules,
     "Changes a model's `displayName`, `description` and `labels`, or with `@VERSION` a version's "
     "`versionDescription` and `labels`."},
    {MODELS "MergeVersionAliases", "aiplatform.models.update", merge_aliases, rules},
    {MODELS "ExportModel", "aiplatform.models.export", model_export, rules,
     "Needs `storage.objects.create` too. Each file is compared with its checksum. "
     "`imageDestination` is refused."},
    {MODELS "DeleteModel", "aiplatform.models.delete", delete_model, standard_rules,
     "Not while a version is deployed or in use."},
    {MODELS "DeleteModelVersion", "aiplatform.models.delete", delete_version, standard_rules,
     "Not the default version, nor one that is deployed or in use."},
    {NULL},
};

const struct rpc_service model_service = {"Models", methods, &kind};
