/* adapter.h: what the routes of the older AI Platform share. Each turns its request into calls of
 * Vertex's methods (names.h), which do the checking and the auditing. */
#pragma once
#include "platform/api/ai_platform/names.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/inside.h"

/* Below /v1/projects/. */
extern const struct own_route ai_platform_model_routes[], ai_platform_version_routes[],
    ai_platform_operation_routes[];

/* What a path names. Parts that it lacks are NULL. */
struct scope {
    struct call *call;
    const char *project, *region;
    const char *location; /* projects/P/locations/L */
    const char *model, *version;
    const char *endpoint; /* the model's, in full */
};

MUST_USE bool scope_read(const struct own_request *request, struct scope *scope, struct err *err);
/* For the name of a new model or version. */
MUST_USE bool scope_check_name(const char *name, struct err *err);
MUST_USE json_t *scope_get_endpoint(const struct scope *scope, struct err *err);
/* A new list request that has the caller's paging. */
json_t *scope_list_request(const struct scope *scope, const char *key);
/* Takes `response`, and returns {KEY: items} with its page token. Takes `items`. */
json_t *scope_list_response(json_t *response, const char *key, json_t *items);

/* Takes one of Vertex's operations, which may be NULL, and gives it in the older form. */
json_t *adapt_operation(const struct scope *scope, json_t *operation);
/* Takes an operation, waits for at most that long, and returns it as it then is. */
MUST_USE json_t *await_operation(struct call *call, json_t *operation, double seconds,
                                 struct err *err);

/* A new Version. It is "READY", as an endpoint lists no other. */
json_t *version_describe(const struct scope *scope, const json_t *endpoint,
                         const json_t *deployed_model);
const json_t *version_default(const json_t *endpoint); /* its deployed model; or NULL */
