/* A byte that picks the type, then a mask, a message and the message wanted, a line each. Whatever
 * a mask gives must be in canonical form, and a failed update must change nothing. */
#include <assert.h>
#include <stdint.h>

#include "base/arena.h"
#include "platform/schema/mask.h"
#include "support/codec_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *take_message(const struct message_type *type, struct slice *lines)
{
    struct err err;
    json_t *json = codec_parse_json(slice_take_until(lines, '\n'), &err);
    json_t *message = json_is_object(json) ? codec_from_json(type, json, &err) : NULL;
    json_decref(json);
    return message ? message : json_object();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice lines = {(const char *)data, size};
    const struct message_type *type = codec_oracle_take_type(&lines);
    if (!type)
        return 0;
    struct arena arena = {0};
    const char *mask = arena_copy(&arena, slice_take_until(&lines, '\n')).data;
    json_t *stored = take_message(type, &lines), *wanted = take_message(type, &lines);
    json_t *before = json_deep_copy(stored);

    struct err err;
    json_t *selected = mask_select(type, mask, stored, &err);
    assert(json_equal(stored, before));
    if (selected)
        codec_oracle_check(type, selected);
    if (mask_update(type, mask, wanted, stored, &err))
        codec_oracle_check(type, stored);
    else
        assert(json_equal(stored, before));

    json_decref(selected);
    json_decref(before);
    json_decref(stored);
    json_decref(wanted);
    arena_fini(&arena);
    return 0;
}
