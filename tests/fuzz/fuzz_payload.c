/* A payload that is strict JSON is read as jansson reads it, and pruning it again changes nothing.
 */
#include <assert.h>

#include "cli/component/payload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err;
    json_t *payload = payload_parse((struct slice){(const char *)data, size}, &err);
    json_t *strict = json_loadb((const char *)data, size, 0, NULL);
    payload_prune(strict);
    payload_prune(strict);
    assert(!json_is_object(strict) || json_equal(payload, strict));
    json_decref(payload);
    json_decref(strict);
    return 0;
}
