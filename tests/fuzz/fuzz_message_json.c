/* JSON after a byte that picks the type. What is accepted must survive a round trip. */
#include <assert.h>
#include <stdint.h>

#include "support/codec_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    const struct message_type *type = codec_oracle_take_type(&text);
    struct err err = {0};
    json_t *json = type ? codec_parse_json(text, &err) : NULL;
    json_t *message = json ? codec_from_json(type, json, &err) : NULL;
    assert(!type || message || err.code == ERR_INVALID_ARGUMENT);
    if (message)
        codec_oracle_check(type, message);
    json_decref(message);
    json_decref(json);
    return 0;
}
