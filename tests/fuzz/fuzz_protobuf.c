/* Protobuf after a byte that picks the type. What is accepted must survive a round trip. */
#include <assert.h>
#include <stdint.h>

#include "support/codec_oracle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    const struct message_type *type = codec_oracle_take_type(&bytes);
    struct err err = {0};
    json_t *message = type ? codec_decode(type, API_V1, bytes, &err) : NULL;
    assert(!type || message || err.code == ERR_INVALID_ARGUMENT);
    if (message)
        codec_oracle_check(type, message);
    json_decref(message);
    json_decref(type ? codec_decode(type, API_V1BETA1, bytes, &err) : NULL);
    return 0;
}
