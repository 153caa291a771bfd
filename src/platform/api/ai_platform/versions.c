/* The older API's versions, which are deployed models. */
#include "platform/api/ai_platform/version_form.h"
#include "platform/api/rpc/model_transfers.h"
#include "platform/control/machine_types.h"
#include "platform/control/yard.h"
#include "platform/registry/registry.h"

#define LONGEST_COPY_SECONDS 240 /* gcloud waits for 300 */

const json_t *version_default(const json_t *endpoint)
{
    const json_t *split = json_object_get(endpoint, "trafficSplit"), *chosen = NULL;
    double most = 0;
    size_t i;
    json_t *deployed;
    json_array_foreach(json_object_get(endpoint, "deployedModels"), i, deployed) {
        double percent = json_get_number(split, json_get_string(deployed, "id"));
        chosen = percent > most ? deployed : chosen;
        most = MAX(most, percent);
    }
    return chosen;
}

static void add_what_the_registry_has(struct call *call, const json_t *deployed, json_t *version)
{
    const char *name = call_format(call, "%s@%s", json_get_string(deployed, "model"),
                                   json_get_string(deployed, "modelVersionId"));
    struct model_version found;
    struct err err;
    struct txn *t = db_begin_read(call->platform->db);
    if (db_end(t, registry_find(call->platform->registry, t, name, &found, &err), &err)) {
        json_object_update_new(version,
                               json_pack("{sO* sO*}", "deploymentUri",
                                         json_object_get(found.model, "artifactUri"), "description",
                                         json_object_get(found.model, "versionDescription")));
        json_object_update_missing(
            version, json_object_get(json_object_get(found.model, "metadata"), "aiPlatform"));
    }
    model_version_fini(&found);
}

json_t *version_describe(const struct scope *scope, const json_t *endpoint, const json_t *deployed)
{
    const json_t *resources = json_object_get(deployed, "dedicatedResources");
    resources = resources ? resources : json_object_get(deployed, "automaticResources");
    json_t *version =
        json_pack("{so ss sb sO* sO* sO* s{sO* sO*}}", "name",
                  json_sprintf("projects/%s/models/%s/versions/%s", scope->project, scope->model,
                               ai_platform_version_name(deployed)),
                  "state", "READY", "isDefault", deployed == version_default(endpoint),
                  "createTime", json_object_get(deployed, "createTime"), "serviceAccount",
                  json_object_get(deployed, "serviceAccount"), "machineType",
                  json_object_get(json_object_get(resources, "machineSpec"), "machineType"),
                  "autoScaling", "minNodes", json_object_get(resources, "minReplicaCount"),
                  "maxNodes", json_object_get(resources, "maxReplicaCount"));
    add_what_the_registry_has(scope->call, deployed, version);
    /* Before it predicts, gcloud reads a TensorFlow version's runtime, and crashes without one. */
    if (strcmp(json_get_string(version, "framework"), "TENSORFLOW") == 0)
        json_object_update_missing_new(version, json_pack("{ss}", "runtimeVersion", "2.11"));
    return version;
}

static const json_t *find(const json_t *endpoint, const char *version)
{
    struct version_id id = ai_platform_version_id(slice_of(version));
    size_t i;
    json_t *deployed;
    json_array_foreach(json_object_get(endpoint, "deployedModels"), i, deployed)
        if (strcmp(json_get_string(deployed, "id"), id.text) == 0)
            return deployed;
    return NULL;
}

/* Returns the name of the registry's new version. */
static const char *upload(const struct scope *s, const struct version_form *form, struct err *err)
{
    json_t *model = version_form_model(s, form, err), *operation = NULL;
    if (!model)
        return NULL;
    json_t *request =
        json_pack("{ss ss so}", "parent", s->location, "modelId", s->model, "model", model);
    struct rpc rpc;
    if (rpc_prepare(&rpc, s->call, "ModelService/UploadModel", request, err))
        operation = model_upload_with(&rpc, &(struct upload_options){.may_join = true}, err);
    rpc_fini(&rpc);
    if (!(operation = await_operation(s->call, operation, LONGEST_COPY_SECONDS, err)))
        return NULL;

    const json_t *response = json_object_get(operation, "response");
    const json_t *error = json_object_get(operation, "error");
    const char *name = NULL;
    if (response)
        name = call_format(s->call, "%s/models/%s@%s", s->location, s->model,
                           json_get_string(response, "modelVersionId"));
    else if (error)
        err_format(err, (enum err_code)json_get_count(error, "code"), "%s",
                   json_get_string(error, "message"));
    else
        err_format(err, ERR_FAILED_PRECONDITION,
                   "the files are still being copied; when `trainyard models versions %s` shows "
                   "them, use `trainyard endpoints deploy`",
                   s->model);
    json_decref(operation);
    return name;
}

/* The older service scales up with no limit unless it is given one. */
static void complete_resources(const struct scope *s, json_t *resources)
{
    const struct policy *policy = &control_yard(s->call->platform->control)->policy;
    json_object_update_missing_new(resources,
                                   json_pack("{s{} si}", "machineSpec", "minReplicaCount", 1));
    json_object_update_missing_new(json_object_get(resources, "machineSpec"),
                                   json_pack("{ss}", "machineType", DEFAULT_MACHINE_TYPE));
    json_int_t most = MAX(json_integer_value(json_object_get(resources, "minReplicaCount")),
                          policy->machine.millicpus / 1000);
    json_object_update_missing_new(resources, json_pack("{sI}", "maxReplicaCount", MAX(most, 1)));
}

static json_t *deploy(const struct scope *s, const struct version_form *form, bool is_first,
                      struct err *err)
{
    json_t *resources = version_form_resources(form, err);
    const char *model = resources ? upload(s, form, err) : NULL;
    if (!model) {
        json_decref(resources);
        return NULL;
    }
    complete_resources(s, resources);
    json_t *deployed =
        json_pack("{ss ss ss ss* so}", "id", ai_platform_version_id(slice_of(form->name)).text,
                  "displayName", form->name, "model", model, "serviceAccount",
                  form->service_account, "dedicatedResources", resources);
    return rpc_call(s->call, "EndpointService/DeployModel",
                    json_pack("{ss so so*}", "endpoint", s->endpoint, "deployedModel", deployed,
                              "trafficSplit", is_first ? json_pack("{si}", "0", 100) : NULL),
                    err);
}

static json_t *create(const struct own_request *request, struct err *err)
{
    struct scope s;
    struct version_form form;
    if (!scope_read(request, &s, err) || !version_form_read(request, &form, err) ||
        !scope_check_name(form.name, err))
        return NULL;
    json_t *endpoint = scope_get_endpoint(&s, err), *operation = NULL;
    if (endpoint && find(endpoint, form.name))
        err_format(err, ERR_ALREADY_EXISTS, "%s has a version %s already", s.model, form.name);
    else if (endpoint)
        operation = deploy(&s, &form, !version_default(endpoint), err);
    json_decref(endpoint);
    return adapt_operation(&s, operation);
}

static json_t *list(const struct own_request *request, struct err *err)
{
    struct scope s;
    json_t *endpoint = scope_read(request, &s, err) ? scope_get_endpoint(&s, err) : NULL;
    if (!endpoint)
        return NULL;
    json_t *items = json_array(), *deployed;
    size_t i;
    json_array_foreach(json_object_get(endpoint, "deployedModels"), i, deployed)
        json_array_append_new(items, version_describe(&s, endpoint, deployed));
    return scope_list_response(endpoint, "versions", items);
}

/* A request about a version that exists. */
struct visit {
    const struct own_request *request;
    struct scope scope;
    const json_t *endpoint, *deployed;
    const char *id;
};

static json_t *with_version(const struct own_request *request,
                            json_t *(*act)(const struct visit *, struct err *), struct err *err)
{
    struct visit v = {request};
    json_t *endpoint =
        scope_read(request, &v.scope, err) ? scope_get_endpoint(&v.scope, err) : NULL;
    v.endpoint = endpoint;
    v.deployed = endpoint ? find(endpoint, v.scope.version) : NULL;
    v.id = json_get_string(v.deployed, "id");
    if (endpoint && !v.deployed)
        err_format(err, ERR_NOT_FOUND, "%s has no version %s", v.scope.model, v.scope.version);
    json_t *answer = v.deployed ? act(&v, err) : NULL;
    json_decref(endpoint);
    return answer;
}

static json_t *show(const struct visit *v, struct err *err)
{
    return version_describe(&v->scope, v->endpoint, v->deployed);
}

static json_t *take_all_traffic(const struct visit *v, struct err *err)
{
    json_t *updated =
        rpc_call(v->scope.call, "EndpointService/UpdateEndpoint",
                 json_pack("{ss s{ss s{si}}}", "updateMask", "trafficSplit", "endpoint", "name",
                           v->scope.endpoint, "trafficSplit", v->id, 100),
                 err);
    json_t *version =
        updated ? version_describe(&v->scope, updated, find(updated, v->scope.version)) : NULL;
    json_decref(updated);
    return version;
}

static json_t *undeploy(const struct visit *v, struct err *err)
{
    if (v->deployed == version_default(v->endpoint) &&
        json_array_size(json_object_get(v->endpoint, "deployedModels")) > 1) {
        err_format(
            err, ERR_FAILED_PRECONDITION,
            "%s is the default version; make another the default, or delete the others first",
            v->scope.version);
        return NULL;
    }
    json_t *request = json_pack("{ss ss}", "endpoint", v->scope.endpoint, "deployedModelId", v->id);
    return adapt_operation(&v->scope,
                           rpc_call(v->scope.call, "EndpointService/UndeployModel", request, err));
}

static bool check_only_scaling(const char *mask, struct err *err)
{
    struct slice rest = slice_of(mask ? mask : "");
    do {
        struct slice path = slice_take_until(&rest, ',');
        if (!slice_starts_with(path, SLICE("autoScaling")) &&
            !slice_starts_with(path, SLICE("manualScaling")))
            return err_set(err, ERR_UNIMPLEMENTED,
                           "only a version's autoScaling and manualScaling can be updated here; "
                           "`trainyard models` changes the rest");
    } while (rest.size);
    return true;
}

static json_t *rescale(const struct visit *v, struct err *err)
{
    struct call *call = v->scope.call;
    struct version_form form;
    json_t *changes = check_only_scaling(parameters_get(&call->query, "updateMask"), err) &&
                              version_form_read(v->request, &form, err)
                          ? version_form_resources(&form, err)
                          : NULL;
    if (!changes)
        return NULL;
    json_object_update_missing(changes, json_object_get(v->deployed, "dedicatedResources"));
    json_t *request = json_pack("{ss ss s{ss so}}", "endpoint", v->scope.endpoint, "updateMask",
                                "dedicatedResources", "deployedModel", "id", v->id,
                                "dedicatedResources", changes);
    return adapt_operation(&v->scope,
                           rpc_call(call, "EndpointService/MutateDeployedModel", request, err));
}

static json_t *get(const struct own_request *request, struct err *err)
{
    return with_version(request, show, err);
}

static json_t *set_default(const struct own_request *request, struct err *err)
{
    return with_version(request, take_all_traffic, err);
}

static json_t *update(const struct own_request *request, struct err *err)
{
    return with_version(request, rescale, err);
}

static json_t *delete_version(const struct own_request *request, struct err *err)
{
    return with_version(request, undeploy, err);
}

const struct own_route ai_platform_version_routes[] = {
    {"POST", "*/models/*/versions", create},
    {"GET", "*/models/*/versions", list},
    {"GET", "*/models/*/versions/*", get},
    {"PATCH", "*/models/*/versions/*", update},
    {"DELETE", "*/models/*/versions/*", delete_version},
    {"POST", "*/models/*/versions/*:setDefault", set_default},
    {NULL},
};
