/* "METHOD PATH?QUERY BODY". However the path is escaped, the resource that it names must have no
 * more levels than it has, and none that is . or .. */
#include <assert.h>
#include <stdint.h>

#include "platform/schema/routing.h"
#include "support/codec_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static size_t count_levels(struct slice name)
{
    size_t count = 0;
    for (; name.size; count++) {
        struct slice level = slice_take_until(&name, '/');
        assert(level.size && !slice_equal(level, SLICE(".")) && !slice_equal(level, SLICE("..")));
    }
    return count;
}

static void check_request(const struct rest_route *route, const char *path, const json_t *request)
{
    struct method_facts method = method_facts(route->method);
    codec_oracle_check(method.request, request);
    if (strstr(method.name, "/Get") && json_object_get(request, "name"))
        assert(count_levels(json_slice(json_object_get(request, "name"))) <
               count_levels(slice_of(path + 1)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct slice body = {(const char *)data, size};
    const char *http_method = arena_copy(&arena, slice_take_until(&body, ' ')).data;
    struct slice query = slice_take_until(&body, ' ');
    const char *path = arena_copy(&arena, slice_take_until(&query, '?')).data;

    const struct method *method = routing_find_grpc(path);
    assert(!method || strstr(path, strchr(method_facts(method).name, '/')));

    struct err err;
    struct rest_route route;
    struct parameters parameters;
    if (routing_find_rest(http_method, path, &route) &&
        parameters_parse(&arena, query, &parameters, &err)) {
        json_t *request = routing_request(&route, path, &parameters, body, &err);
        assert(request || err.code == ERR_INVALID_ARGUMENT);
        if (request)
            check_request(&route, path, request);
        json_decref(request);
    }
    arena_fini(&arena);
    return 0;
}
