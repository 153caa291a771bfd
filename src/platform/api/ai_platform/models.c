/* The older API's models, which are endpoints. */
#include "base/fields.h"
#include "base/file.h"
#include "platform/api/ai_platform/adapter.h"

struct model_fields {
    const char *name, *description;
    json_t *labels, *regions;
    bool is_logged; /* harmless: requests are always counted, and replicas' output is kept */
};

static const struct field fields[] = {
    {"name", FIELD_TEXT, offsetof(struct model_fields, name)},
    {"description", FIELD_TEXT, offsetof(struct model_fields, description)},
    {"labels", FIELD_MAP, offsetof(struct model_fields, labels)},
    {"regions", FIELD_TEXTS, offsetof(struct model_fields, regions)},
    {"onlinePredictionLogging", FIELD_SWITCH, offsetof(struct model_fields, is_logged)},
    {"onlinePredictionConsoleLogging", FIELD_SWITCH, offsetof(struct model_fields, is_logged)},
    {0},
};

static json_t *describe(struct scope scope, const json_t *endpoint)
{
    scope.model = path_name(json_get_string(endpoint, "name"));
    const json_t *chosen = version_default(endpoint);
    return json_pack("{so s[s] sO* sO* so*}", "name",
                     json_sprintf("projects/%s/models/%s", scope.project, scope.model), "regions",
                     scope.region, "description", json_object_get(endpoint, "description"),
                     "labels", json_object_get(endpoint, "labels"), "defaultVersion",
                     chosen ? version_describe(&scope, endpoint, chosen) : NULL);
}

static json_t *create(const struct own_request *request, struct err *err)
{
    struct scope s;
    struct model_fields m = {""};
    if (!scope_read(request, &s, err) || !own_read_body(request, fields, &m, err) ||
        !scope_check_name(m.name, err))
        return NULL;
    json_t *operation = rpc_call(s.call, "EndpointService/CreateEndpoint",
                                 json_pack("{ss ss s{ss ss* sO*}}", "parent", s.location,
                                           "endpointId", m.name, "endpoint", "displayName", m.name,
                                           "description", m.description, "labels", m.labels),
                                 err);
    json_t *model = operation ? describe(s, json_object_get(operation, "response")) : NULL;
    json_decref(operation);
    return model;
}

static json_t *get(const struct own_request *request, struct err *err)
{
    struct scope s;
    json_t *endpoint = scope_read(request, &s, err) ? scope_get_endpoint(&s, err) : NULL;
    json_t *model = endpoint ? describe(s, endpoint) : NULL;
    json_decref(endpoint);
    return model;
}

static json_t *list(const struct own_request *request, struct err *err)
{
    struct scope s;
    json_t *page = scope_read(request, &s, err) ? rpc_call(s.call, "EndpointService/ListEndpoints",
                                                           scope_list_request(&s, "parent"), err)
                                                : NULL;
    if (!page)
        return NULL;
    json_t *items = json_array(), *endpoint;
    size_t i;
    json_array_foreach(json_object_get(page, "endpoints"), i, endpoint)
        json_array_append_new(items, describe(s, endpoint));
    return scope_list_response(page, "models", items);
}

static json_t *update(const struct own_request *request, struct err *err)
{
    struct scope s;
    struct model_fields m = {0};
    if (!scope_read(request, &s, err) || !own_read_body(request, fields, &m, err))
        return NULL;
    const char *mask = parameters_get(&s.call->query, "updateMask");
    json_t *endpoint = rpc_call(
        s.call, "EndpointService/UpdateEndpoint",
        json_pack("{so s{ss ss* sO*}}", "updateMask", json_of_slice(slice_of(mask ? mask : "")),
                  "endpoint", "name", s.endpoint, "description", m.description, "labels", m.labels),
        err);
    json_t *operation =
        endpoint ? json_pack("{sb so}", "done", true, "response", describe(s, endpoint)) : NULL;
    json_decref(endpoint);
    return operation;
}

static json_t *delete_model(const struct own_request *request, struct err *err)
{
    struct scope s;
    if (!scope_read(request, &s, err))
        return NULL;
    return adapt_operation(&s, rpc_call(s.call, "EndpointService/DeleteEndpoint",
                                        json_pack("{ss}", "name", s.endpoint), err));
}

const struct own_route ai_platform_model_routes[] = {
    {"POST", "*/models", create},
    {"GET", "*/models", list},
    {"GET", "*/models/*", get},
    {"PATCH", "*/models/*", update},
    {"DELETE", "*/models/*", delete_model},
    {NULL},
};
