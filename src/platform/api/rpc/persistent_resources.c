/* PersistentResources, as the API has them. What they do is in control/pool/pool.h. */
#include "platform/api/rpc/persistent_resources.h"

#include "base/text.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/operations.h"
#include "platform/api/rpc/pool_mask.h"
#include "platform/control/pool/pool.h"
#include "platform/control/pool/seats.h"
#include "platform/control/pool/shapes.h"

#define MAX_ID_BYTES 63

static const struct kind kind = {
    .collection = POOL_COLLECTION,
    .type = VERTEX "PersistentResource",
    .rules = pool_rules,
    .check = shapes_check,
};

static const struct yard *yard_of(const struct rpc *rpc)
{
    return control_yard(rpc->call->platform->control);
}

/* gcloud waits for no operation, so whatever can be done at once is done before the answer. */
static json_t *commit(const struct rpc *rpc, struct txn *t, json_t *operation, bool ok,
                      struct err *err)
{
    if (!ok)
        json_decref(operation);
    operation = kind_commit(rpc, t, ok ? operation : NULL, err);
    if (operation)
        control_sync(rpc->call->platform->control);
    return operation;
}

static bool check_id(const char *id, struct err *err)
{
    size_t size = strlen(id);
    return (*id >= 'a' && *id <= 'z' && size <= MAX_ID_BYTES && id[size - 1] != '-' &&
            strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-") == size) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "persistentResourceId: \"%s\" must be up to %d lowercase letters, digits and "
                   "dashes, with a letter first and no dash last",
                   text_shown(slice_of(id)).text, MAX_ID_BYTES);
}

json_t *persistent_resource_create_with(struct rpc *rpc, const json_t *options, struct err *err)
{
    struct call *call = rpc->call;
    const char *id = rpc_string(rpc, "persistentResourceId");
    struct name parent;
    if (!kind_allow_parent(rpc, ONE_REGION, &parent, err) || !check_id(id, err) ||
        !kind_judge(&kind, rpc->resource, err))
        return NULL;
    struct name name = name_of_child(call, &parent, POOL_COLLECTION, id);
    call->resource = name.text;
    json_object_set_new(rpc->resource, "name", json_string(name.text));
    struct submitter by = {&call->project, call->platform->access, &call->caller};
    struct txn *t = db_begin_write(call->platform->db);
    json_t *operation = operation_add_pending(rpc, t, &name, err);
    bool ok = operation && pool_create(yard_of(rpc), t, &by, rpc->resource, options,
                                       json_get_string(operation, "name"), err);
    return commit(rpc, t, operation, ok, err);
}

static json_t *create(struct rpc *rpc, struct err *err)
{
    return persistent_resource_create_with(rpc, NULL, err);
}

static json_t *get(struct rpc *rpc, struct err *err)
{
    json_t *resource = standard_get(rpc, err);
    if (!resource)
        return NULL;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    seats_show(t, resource);
    return own_end_read(t, resource, err);
}

static json_t *list(struct rpc *rpc, struct err *err)
{
    json_t *page = standard_list(rpc, err), *resource;
    if (!page)
        return NULL;
    size_t i;
    struct txn *t = db_begin_read(rpc->call->platform->db);
    json_array_foreach(json_object_get(page, POOL_COLLECTION), i, resource)
        seats_show(t, resource);
    return own_end_read(t, page, err);
}

typedef bool pool_change(const struct rpc *rpc, struct txn *t, struct pool_record *p,
                         const char *operation, struct err *err);

static json_t *change(struct rpc *rpc, const json_t *namer, pool_change *apply, struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, json_get_string(namer, "name"), ONE_REGION, &name, err))
        return NULL;
    struct pool_record p;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *operation =
        pool_record_load(t, name.text, &p, err) ? operation_add_pending(rpc, t, &name, err) : NULL;
    bool ok = operation && apply(rpc, t, &p, json_get_string(operation, "name"), err);
    pool_record_fini(&p);
    return commit(rpc, t, operation, ok, err);
}

static bool apply_update(const struct rpc *rpc, struct txn *t, struct pool_record *p,
                         const char *operation, struct err *err)
{
    json_t *updated = json_deep_copy(p->resource);
    bool ok = pool_mask_update(&kind, rpc_string(rpc, "updateMask"), rpc->resource, updated, err) &&
              pool_update(yard_of(rpc), t, p, updated, operation, err);
    json_decref(updated);
    return ok;
}

static bool apply_reboot(const struct rpc *rpc, struct txn *t, struct pool_record *p,
                         const char *operation, struct err *err)
{
    return pool_reboot(yard_of(rpc), t, p, operation, err);
}

static bool apply_delete(const struct rpc *rpc, struct txn *t, struct pool_record *p,
                         const char *operation, struct err *err)
{
    return pool_delete(yard_of(rpc), t, p, operation, err);
}

static json_t *update(struct rpc *rpc, struct err *err)
{
    rpc->call->detail = rpc_string(rpc, "updateMask");
    return change(rpc, rpc->resource, apply_update, err);
}

static json_t *reboot(struct rpc *rpc, struct err *err)
{
    return change(rpc, rpc->request, apply_reboot, err);
}

static json_t *delete_resource(struct rpc *rpc, struct err *err)
{
    return change(rpc, rpc->request, apply_delete, err);
}

static const struct field_rule create_rules[] = {
    {"parent", HONOURED}, {"persistentResourceId", HONOURED}, {NULL}};

#define SERVICE VERTEX "PersistentResourceService/"
#define MAY "aiplatform.persistentResources."

static const struct rpc_method methods[] = {
    {SERVICE "CreatePersistentResource", MAY "create", create, create_rules,
     "Ends once its minimum replicas are reserved. Until then `progressMessage` says why not."},
    {SERVICE "GetPersistentResource", MAY "get", get, standard_rules},
    {SERVICE "ListPersistentResources", MAY "list", list, standard_rules},
    {SERVICE "UpdatePersistentResource", MAY "update", update, standard_rules,
     "Changes `displayName`, `labels`, and each resource pool's `replicaCount` and "
     "`autoscalingSpec`."},
    {SERVICE "RebootPersistentResource", MAY "update", reboot, standard_rules,
     "Running jobs go back to the queue, and all that is warm is made anew."},
    {SERVICE "DeletePersistentResource", MAY "delete", delete_resource, standard_rules,
     "Cancels its jobs, and ends when they have."},
    {NULL},
};

const struct rpc_service persistent_resource_service = {"Persistent resources", methods, &kind};
