/* The older API's operations, which are Vertex's under a shorter name. */
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "platform/api/ai_platform/adapter.h"

#define POLL_MS 20
#define HOLD_SECONDS 4 /* gcloud sleeps for 5 after each answer that is not the last */

json_t *adapt_operation(const struct scope *scope, json_t *operation)
{
    if (!operation)
        return NULL;
    const char *id = path_name(json_get_string(operation, "name"));
    json_t *error = json_object_get(operation, "error");
    bool is_done = json_is_true(json_object_get(operation, "done"));
    json_t *adapted = json_pack(
        "{so sb sO* so*}", "name", json_sprintf("projects/%s/operations/%s", scope->project, id),
        "done", is_done, "error", error, "response", is_done && !error ? json_object() : NULL);
    json_decref(operation);
    return adapted;
}

static json_t *fetch(struct call *call, const char *name, struct err *err)
{
    return rpc_call(call, "Operations/GetOperation", json_pack("{ss}", "name", name), err);
}

json_t *await_operation(struct call *call, json_t *operation, double seconds, struct err *err)
{
    double deadline = clock_seconds() + seconds;
    while (operation && !json_is_true(json_object_get(operation, "done")) &&
           clock_seconds() < deadline) {
        poll(NULL, 0, POLL_MS);
        json_t *next = fetch(call, json_get_string(operation, "name"), err);
        json_decref(operation);
        operation = next;
    }
    return operation;
}

static const char *name_of(const struct scope *scope, const struct own_request *request)
{
    return call_format(scope->call, "%s/operations/%s", scope->location, request->parts[1]);
}

static json_t *get(const struct own_request *request, struct err *err)
{
    struct scope s;
    if (!scope_read(request, &s, err))
        return NULL;
    json_t *operation = fetch(s.call, name_of(&s, request), err);
    return adapt_operation(&s, await_operation(s.call, operation, HOLD_SECONDS, err));
}

static json_t *cancel(const struct own_request *request, struct err *err)
{
    struct scope s;
    if (!scope_read(request, &s, err))
        return NULL;
    return rpc_call(s.call, "Operations/CancelOperation",
                    json_pack("{ss}", "name", name_of(&s, request)), err);
}

static json_t *list(const struct own_request *request, struct err *err)
{
    struct scope s;
    json_t *page = scope_read(request, &s, err) ? rpc_call(s.call, "Operations/ListOperations",
                                                           scope_list_request(&s, "name"), err)
                                                : NULL;
    if (!page)
        return NULL;
    json_t *items = json_array(), *operation;
    size_t i;
    json_array_foreach(json_object_get(page, "operations"), i, operation)
        json_array_append_new(items, adapt_operation(&s, json_incref(operation)));
    return scope_list_response(page, "operations", items);
}

const struct own_route ai_platform_operation_routes[] = {
    {"GET", "*/operations", list},
    {"GET", "*/operations/*", get},
    {"POST", "*/operations/*:cancel", cancel},
    {NULL},
};
