/* allowance.h: the memory that reading one input may take. Two bytes of protobuf can stand for an
 * object of 200, so a limit on the input alone would not do. */
#pragma once
#include "platform/schema/codec.h"

struct allowance {
    size_t left_bytes;
};

static inline struct allowance allowance_for(struct slice input)
{
    return (struct allowance){CODEC_SPARE_BYTES + CODEC_MAX_GROWTH * input.size};
}

MUST_USE static inline bool allowance_spend(struct allowance *allowance, size_t bytes,
                                            struct err *err)
{
    if (bytes > allowance->left_bytes)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the message has too many values for its size; send it in parts");
    allowance->left_bytes -= bytes;
    return true;
}

/* About what jansson takes for `value`, without what is inside it, and for its place under `key`
 * or, if that is NULL, in a list. */
static inline size_t allowance_cost(const char *key, const json_t *value)
{
    size_t own = json_is_object(value)   ? 224
                 : json_is_array(value)  ? 128
                 : json_is_string(value) ? 80 + json_string_length(value)
                 : json_is_number(value) ? 32
                                         : 0;
    return own + (key ? 104 + strlen(key) : 16);
}
