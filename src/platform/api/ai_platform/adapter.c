#include "platform/api/ai_platform/adapter.h"

#include <ctype.h>

#include "base/text.h"
#include "platform/api/apis.h"
#include "platform/api/rpc/names.h"

#define PREFIX "/v1/projects/"

bool ai_platform_api_claims(const struct request_head *head)
{
    struct slice path = slice_of(head->path);
    if (!slice_take_prefix(&path, SLICE(PREFIX)))
        return false;
    slice_take_until(&path, '/');
    struct slice collection = slice_take_until(&path, '/');
    return slice_equal(collection, SLICE("models")) || slice_equal(collection, SLICE("operations"));
}

void ai_platform_api_serve(struct call *call)
{
    static const struct own_route *const families[] = {
        ai_platform_model_routes, ai_platform_version_routes, ai_platform_operation_routes, NULL};
    own_api_dispatch(call, PREFIX, families);
}

bool scope_read(const struct own_request *request, struct scope *scope, struct err *err)
{
    struct call *call = request->call;
    const char *const *parts = request->parts;
    const char *region = arena_copy(call->arena, ai_platform_region(call->head)).data;
    for (size_t i = 0; i < OWN_MAX_PARTS && parts[i]; i++)
        if (!name_check_id(slice_of(parts[i]), err))
            return false;
    const char *location = call_format(call, "projects/%s/locations/%s", parts[0], region);
    *scope = (struct scope){call, parts[0], region, location, parts[1], parts[2]};
    if (scope->model)
        scope->endpoint = call_format(call, "%s/endpoints/%s", location, scope->model);
    return name_check_id(slice_of(region), err);
}

bool scope_check_name(const char *name, struct err *err)
{
    return (isalpha((unsigned char)*name) && name_check_id(slice_of(name), err)) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" is not a name: start with a letter, and use up to %d letters, digits "
                   "and underscores",
                   text_shown(slice_of(name)).text, NAME_MAX_ID_BYTES);
}

json_t *scope_get_endpoint(const struct scope *scope, struct err *err)
{
    json_t *endpoint = rpc_call(scope->call, "EndpointService/GetEndpoint",
                                json_pack("{ss}", "name", scope->endpoint), err);
    if (!endpoint && err->code == ERR_NOT_FOUND)
        err_format(err, ERR_NOT_FOUND, "the project %s has no model %s in %s", scope->project,
                   scope->model, scope->region);
    return endpoint;
}

json_t *scope_list_request(const struct scope *scope, const char *key)
{
    static const char *const passed[] = {"pageSize", "pageToken", "filter"};
    json_t *request = json_pack("{ss}", key, scope->location);
    for (size_t i = 0; i < COUNT_OF(passed); i++) {
        const char *value = parameters_get(&scope->call->query, passed[i]);
        if (value)
            json_object_set_new(request, passed[i], json_of_slice(slice_of(value)));
    }
    return request;
}

json_t *scope_list_response(json_t *response, const char *key, json_t *items)
{
    json_t *list = json_pack("{so sO*}", key, items, "nextPageToken",
                             json_object_get(response, "nextPageToken"));
    json_decref(response);
    return list;
}
