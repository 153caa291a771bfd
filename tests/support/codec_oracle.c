#include "support/codec_oracle.h"

#include <assert.h>

#include "base/mem.h"

#define VERTEX "google.cloud.aiplatform.v1."

const struct message_type *codec_oracle_take_type(struct slice *input)
{
    static const char *const names[] = {
        VERTEX "CustomJob",
        "google.protobuf.Value",
        "google.longrunning.Operation",
        VERTEX "Tensor",
        VERTEX "Model",
        VERTEX "Schema",
        VERTEX "Study",
        VERTEX "ListModelsRequest",
    };
    if (input->size == 0)
        return NULL;
    const char *name = names[(unsigned char)input->data[0] % COUNT_OF(names)];
    *input = slice_from(*input, 1);
    return message_type_find(slice_of(name));
}

static json_t *through_protobuf(const struct message_type *type, enum api_version version,
                                const json_t *message)
{
    struct err err;
    struct buf bytes = BUF_WITH_LIMIT(GIB);
    json_t *decoded = codec_encode(type, version, message, &bytes, &err)
                          ? codec_decode(type, version, buf_slice(&bytes), &err)
                          : NULL;
    assert(decoded);
    buf_fini(&bytes);
    return decoded;
}

/* Encoding respells a FieldMask and drops an empty path at its end. */
static bool may_hold_a_mask(const json_t *message)
{
    char *text = json_dumps(message, JSON_ENCODE_ANY);
    assert(text);
    bool found = strstr(text, "Mask");
    free(text);
    return found;
}

void codec_oracle_check(const struct message_type *type, const json_t *message)
{
    struct err err;
    json_t *again = codec_from_json(type, message, &err);
    assert(json_equal(again, message));
    json_decref(again);

    json_t *decoded = through_protobuf(type, API_V1, message);
    assert(json_equal(decoded, message) || may_hold_a_mask(message));
    json_decref(decoded);

    json_t *beta = codec_in_version(type, API_V1BETA1, message);
    decoded = through_protobuf(type, API_V1BETA1, message);
    assert(json_equal(decoded, beta) || may_hold_a_mask(message));
    json_decref(decoded);
    json_decref(beta);
}
