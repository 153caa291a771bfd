/* DeployModel, MutateDeployedModel and UndeployModel. Each stores a wish and an operation. */
#include "base/text.h"
#include "platform/api/rpc/checks.h"
#include "platform/api/rpc/endpoints.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/operations.h"
#include "platform/control/serving/deployment.h"
#include "platform/db/resources.h"

#define DEDICATED "dedicatedResources"
#define AUTOMATIC "automaticResources"

typedef bool wish_function(const struct rpc *rpc, struct txn *t, struct deploy_wish *wish,
                           struct err *err);

static const struct message_type *deployed_model_type(void)
{
    return message_type_find(SLICE(VERTEX "DeployedModel"));
}

/* Drops the output-only fields of `model`. */
static bool judge(json_t *model, struct err *err)
{
    return (rules_apply(deployed_model_type(), deployed_model_rules, model, err) &&
            check_resource(deployed_model_type(), model, err)) ||
           err_wrap(err, "deployedModel");
}

static struct submitter submitter_of(const struct call *call)
{
    return (struct submitter){&call->project, call->platform->access, &call->caller};
}

static json_t *make_wish(struct rpc *rpc, wish_function *make, const json_t *options,
                         struct err *err)
{
    struct name name;
    if (!kind_allow(rpc, rpc_string(rpc, "endpoint"), ONE_REGION, &name, err))
        return NULL;
    struct txn *t = db_begin_write(rpc->call->platform->db);
    json_t *endpoint = resource_get(t, name.text, err);
    json_t *operation = endpoint ? operation_add_pending(rpc, t, &name, err) : NULL;
    struct deploy_wish wish = {name.text, json_object_get(rpc->request, "deployedModel"),
                               json_object_get(rpc->request, "trafficSplit"), options,
                               json_get_string(operation, "name")};
    if (operation && !make(rpc, t, &wish, err)) {
        json_decref(operation);
        operation = NULL;
    }
    json_decref(endpoint);
    return kind_commit(rpc, t, operation, err);
}

static bool deploy(const struct rpc *rpc, struct txn *t, struct deploy_wish *wish, struct err *err)
{
    struct call *call = rpc->call;
    struct submitter by = submitter_of(call);
    json_t *model = wish->deployed_model;
    if (!judge(model, err) ||
        !deployment_add(control_yard(call->platform->control), t, &by, wish, err))
        return false;
    call->detail =
        call_format(call, "%s@%s as %s", json_get_string(model, "model"),
                    json_get_string(model, "modelVersionId"), json_get_string(model, "id"));
    return true;
}

json_t *endpoint_deploy_with(struct rpc *rpc, const json_t *options, struct err *err)
{
    return make_wish(rpc, deploy, options, err);
}

json_t *endpoint_deploy(struct rpc *rpc, struct err *err)
{
    return endpoint_deploy_with(rpc, NULL, err);
}

static bool undeploy(const struct rpc *rpc, struct txn *t, struct deploy_wish *wish,
                     struct err *err)
{
    const char *id = rpc->call->detail = rpc_string(rpc, "deployedModelId");
    return deployment_remove(t, wish->endpoint, id, wish->traffic_split, wish->operation, err);
}

json_t *endpoint_undeploy(struct rpc *rpc, struct err *err)
{
    return make_wish(rpc, undeploy, NULL, err);
}

static bool is_mutable(const char *field)
{
    static const char *const fields[] = {DEDICATED,
                                         AUTOMATIC,
                                         "displayName",
                                         "serviceAccount",
                                         "disableContainerLogging",
                                         "enableContainerLogging",
                                         "enableAccessLogging"};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (strcmp(fields[i], field) == 0)
            return true;
    return false;
}

/* A mask that names the resources as a whole may change their kind, and need not repeat the
 * machine. */
static void replace_resources(const char *field, const json_t *wanted, json_t *model)
{
    json_t *resources = json_deep_copy(json_object_get(wanted, field));
    json_t *machine = json_object_get(json_object_get(model, field), "machineSpec");
    resources = resources ? resources : json_object();
    if (machine && !json_object_get(resources, "machineSpec"))
        json_object_set(resources, "machineSpec", machine);
    json_object_del(model, DEDICATED);
    json_object_del(model, AUTOMATIC);
    json_object_set_new(model, field, resources);
}

/* mask_update would refuse, as Google's descriptors call the very fields immutable that this method
 * is there to change. */
static bool copy_path(const struct message_type *type, struct slice path, const json_t *wanted,
                      json_t *stored)
{
    const struct message_field *found = message_field_find(type, slice_take_until(&path, '.'));
    if (!found)
        return false;
    struct field_facts field = message_field_facts(found);
    json_t *value = json_object_get(wanted, field.json_name);
    if (path.size && (field.kind != VALUE_MESSAGE || field.is_list || field.is_map))
        return false;
    if (path.size && !json_object_get(stored, field.json_name))
        json_object_set_new(stored, field.json_name, json_object());
    if (path.size)
        return copy_path(field.type, path, value, json_object_get(stored, field.json_name));
    if (value)
        json_object_set_new(stored, field.json_name, json_deep_copy(value));
    else
        json_object_del(stored, field.json_name);
    return true;
}

static bool apply_path(struct slice path, const json_t *wanted, json_t *model, struct err *err)
{
    struct slice below = path;
    const struct message_field *top =
        message_field_find(deployed_model_type(), slice_take_until(&below, '.'));
    const char *field = top ? message_field_facts(top).json_name : "";
    bool is_resources = strcmp(field, DEDICATED) == 0 || strcmp(field, AUTOMATIC) == 0;
    if (is_resources && below.size == 0) {
        replace_resources(field, wanted, model);
        return true;
    }
    if (is_resources && !json_object_get(model, field))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the deployed model has no %s; name that as a whole to give it some", field);
    return (is_mutable(field) && copy_path(deployed_model_type(), path, wanted, model)) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" cannot be changed; " DEDICATED ".minReplicaCount is one that can",
                   text_shown(path).text);
}

static bool apply_mask(const char *mask, const json_t *wanted, json_t *model, struct err *err)
{
    if (!*mask)
        return err_set(err, ERR_INVALID_ARGUMENT, "updateMask must name what to change");
    for (struct slice rest = slice_of(mask); rest.size;)
        if (!apply_path(slice_trim(slice_take_until(&rest, ',')), wanted, model, err))
            return err_wrap(err, "updateMask");
    json_t *copy = json_deep_copy(model);
    bool ok = judge(copy, err);
    json_decref(copy);
    return ok;
}

static bool mutate(const struct rpc *rpc, struct txn *t, struct deploy_wish *wish, struct err *err)
{
    struct call *call = rpc->call;
    struct submitter by = submitter_of(call);
    const json_t *wanted = wish->deployed_model;
    const char *id = json_get_string(wanted, "id"), *mask = rpc_string(rpc, "updateMask");
    call->detail = call_format(call, "%s of %s", mask, id);
    struct deployment d;
    bool ok = deployment_find(t, wish->endpoint, id, &d, err);
    wish->deployed_model = json_deep_copy(d.deployed_model);
    ok = ok && apply_mask(mask, wanted, wish->deployed_model, err) &&
         deployment_change(control_yard(call->platform->control), t, &by, wish, err);
    json_decref(wish->deployed_model);
    deployment_fini(&d);
    return ok;
}

json_t *endpoint_mutate(struct rpc *rpc, struct err *err)
{
    return make_wish(rpc, mutate, NULL, err);
}
