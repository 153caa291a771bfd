/* Endpoints, as the API has them. What they serve is in control/serving/deployment.h. */
#include "platform/api/rpc/endpoints.h"

#include "platform/api/rpc/kind.h"
#include "platform/control/serving/endpoint.h"
#include "platform/control/serving/request_log.h"

static bool check(json_t *endpoint, struct err *err)
{
    return request_log_check(endpoint, err) && endpoint_check_timeout(endpoint, err);
}

static bool admit(const struct rpc *rpc, struct txn *t, json_t *endpoint, struct err *err)
{
    const char *name = json_get_string(endpoint, "name");
    endpoint_touch(t, name);
    request_log_note_change(t, NULL, endpoint);
    return endpoint_check_split(t, name, json_object_get(endpoint, "trafficSplit"), SPLIT_NOW, err);
}

static bool revise(const struct rpc *rpc, struct txn *t, const json_t *stored, json_t *updated,
                   struct err *err)
{
    const char *name = json_get_string(stored, "name");
    const json_t *split = json_object_get(updated, "trafficSplit");
    if (!endpoint_check_split(t, name, split, SPLIT_NOW, err))
        return false;
    endpoint_touch(t, name);
    endpoint_note_split(t, stored, split);
    request_log_note_change(t, stored, updated);
    return true;
}

static bool forget(struct txn *t, const json_t *endpoint, struct err *err)
{
    return endpoint_forget(t, json_get_string(endpoint, "name"), err);
}

/* So that the change holds for the caller's very next prediction. */
static json_t *once_routed(const struct rpc *rpc, json_t *response)
{
    if (response)
        control_sync(rpc->call->platform->control);
    return response;
}

static json_t *create(struct rpc *rpc, struct err *err)
{
    return once_routed(rpc, standard_create(rpc, err));
}

static json_t *update(struct rpc *rpc, struct err *err)
{
    return once_routed(rpc, standard_update(rpc, err));
}

static json_t *delete_endpoint(struct rpc *rpc, struct err *err)
{
    return once_routed(rpc, standard_delete(rpc, err));
}

static const struct kind kind = {
    .collection = "endpoints",
    .type = VERTEX "Endpoint",
    .rules = endpoint_rules,
    .updatable = (const char *const[]){"displayName", "description", "labels", "trafficSplit",
                                       "predictRequestResponseLoggingConfig",
                                       "clientConnectionConfig", NULL},
    .wakes_control = true,
    .check = check,
    .admit = admit,
    .revise = revise,
    .forget = forget,
};

static const struct field_rule create_rules[] = {
    {"parent", HONOURED}, {"endpointId", HONOURED}, {NULL}};

static const struct field_rule deploy_rules[] = {
    {"endpoint", HONOURED},     {"deployedModel", HONOURED}, {"deployedModelId", HONOURED},
    {"trafficSplit", HONOURED}, {"updateMask", HONOURED},    {NULL}};

#define ENDPOINTS VERTEX "EndpointService/"

static const struct rpc_method methods[] = {
    {ENDPOINTS "CreateEndpoint", "aiplatform.endpoints.create", create, create_rules},
    {ENDPOINTS "GetEndpoint", "aiplatform.endpoints.get", standard_get, standard_rules},
    {ENDPOINTS "ListEndpoints", "aiplatform.endpoints.list", standard_list, standard_rules},
    {ENDPOINTS "UpdateEndpoint", "aiplatform.endpoints.update", update, standard_rules,
     "A new `trafficSplit` holds for the very next prediction."},
    {ENDPOINTS "DeleteEndpoint", "aiplatform.endpoints.delete", delete_endpoint, standard_rules,
     "Only one with no deployed model. Its timeline, logs and sampled requests go with it."},
    {ENDPOINTS "DeployModel", "aiplatform.endpoints.deploy", endpoint_deploy, deploy_rules,
     "The split takes effect once the model can answer."},
    {ENDPOINTS "MutateDeployedModel", "aiplatform.endpoints.deploy", endpoint_mutate, deploy_rules,
     "Also changes the machine type and the service account, replacing replicas one by one."},
    {ENDPOINTS "UndeployModel", "aiplatform.endpoints.undeploy", endpoint_undeploy, deploy_rules,
     "Ends when the last request has been answered. It also gives up a deploy that is under way."},
    {NULL},
};

static const struct kind deployed_model = {.type = VERTEX "DeployedModel",
                                           .rules = deployed_model_rules};

const struct rpc_service endpoint_service = {"Endpoints", methods, &kind, .part = &deployed_model};
