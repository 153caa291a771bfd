/* An update mask, a line, and the PersistentResource that is wanted. Whatever is accepted must be a
 * sound pool, with the name and the machines that it had. */
#include <assert.h>
#include <stdint.h>

#include "base/arena.h"
#include "platform/api/rpc/pool_mask.h"
#include "platform/control/pool/shapes.h"
#include "support/codec_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char stored_text[] =
    "{\"name\": \"projects/1/locations/here/persistentResources/p\", \"state\": \"RUNNING\", "
    "\"labels\": {\"team\": \"a\"}, \"resourcePools\": ["
    "{\"id\": \"a\", \"machineSpec\": {\"machineType\": \"e2-standard-4\"}, \"replicaCount\": 2},"
    "{\"id\": \"b\", \"machineSpec\": {\"machineType\": \"g2-standard-4\"}, \"replicaCount\": 1, "
    "\"autoscalingSpec\": {\"minReplicaCount\": 1, \"maxReplicaCount\": 3}}]}";

static json_t *read_pool(const struct kind *kind, struct slice text)
{
    struct err err;
    json_t *json = codec_parse_json(text, &err);
    json_t *pool = json_is_object(json) ? codec_from_json(kind_type(kind), json, &err) : NULL;
    json_decref(json);
    return pool;
}

static void check(const json_t *before, const json_t *after)
{
    assert(json_equal(json_object_get(before, "name"), json_object_get(after, "name")));
    assert(json_equal(json_object_get(before, "state"), json_object_get(after, "state")));
    assert(shape_count(after) == shape_count(before));
    for (size_t i = 0; i < shape_count(after); i++) {
        struct shape s = shape_at(after, i);
        assert(json_equal(s.machine_spec, shape_at(before, i).machine_spec));
        assert(s.least >= 1 && s.least <= s.most && s.most <= POOL_MAX_REPLICAS);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct kind *kind = persistent_resource_service.kind;
    struct slice lines = {(const char *)data, size};
    struct arena arena = {0};
    const char *mask = arena_copy(&arena, slice_take_until(&lines, '\n')).data;
    json_t *before = read_pool(kind, slice_of(stored_text)), *after = json_deep_copy(before);
    json_t *wanted = read_pool(kind, lines);
    assert(before);

    struct err err;
    if (wanted && pool_mask_update(kind, mask, wanted, after, &err)) {
        codec_oracle_check(kind_type(kind), after);
        check(before, after);
    } else if (wanted) {
        assert(err.code == ERR_INVALID_ARGUMENT);
    }
    json_decref(wanted);
    json_decref(after);
    json_decref(before);
    arena_fini(&arena);
    return 0;
}
