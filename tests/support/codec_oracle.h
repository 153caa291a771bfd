/* codec_oracle.h: what must hold of every message that the codec accepts, for its fuzzers. */
#pragma once
#include "platform/schema/codec.h"

/* Takes a byte from `input`, which picks a type that has hard parts. NULL if there is none. */
const struct message_type *codec_oracle_take_type(struct slice *input);

/* Aborts unless `message` is in canonical form and survives protobuf in both versions. */
void codec_oracle_check(const struct message_type *type, const json_t *message);
