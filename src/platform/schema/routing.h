/* routing.h: which method a request is for, and its request message, by the descriptors' HTTP
 * rules. Vertex AI's v1beta1 names and paths stand for their v1 twins, and so do its /ui/ paths. */
#pragma once
#include "base/encoding.h"
#include "platform/schema/schema.h"

/* `path` is like /google.cloud.aiplatform.v1.JobService/GetCustomJob. NULL if there is none. */
const struct method *routing_find_grpc(const char *path);
enum api_version routing_grpc_version(const char *path);

struct rest_route {
    const struct method *method;
    const struct http_rule *rule;
    bool is_beta;
};

/* `path` is as it was sent, without the query. One with an empty segment, or with . or .. as a
 * segment however it is escaped, has no route. */
MUST_USE bool routing_find_rest(const char *http_method, const char *path,
                                struct rest_route *route);

/* A new request message in canonical form, from the path, the query and the JSON body. Google's
 * system parameters, such as $alt and prettyPrint, are passed over. What the path says overrides
 * the rest; an escaped slash in it stays %2F. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *routing_request(const struct rest_route *route, const char *path,
                                 const struct parameters *query, struct slice body,
                                 struct err *err);
