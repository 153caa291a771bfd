/* codec.h: messages between canonical form (schema.h), JSON as clients write it, and protobuf.
 * Failures are INVALID_ARGUMENT, and give the path of the field. */
#pragma once
#include "platform/schema/schema.h"

#define CODEC_MAX_DEPTH 100

/* Takes either spelling of names, enums by name or number, and numbers in strings. An unknown field
 * is refused, with the nearest match. Returns a new object. */
MUST_USE json_t *codec_from_json(const struct message_type *type, const json_t *json,
                                 struct err *err);

/* A field that the descriptors lack is refused by its number. Returns a new object. */
MUST_USE json_t *codec_from_protobuf(const struct message_type *type, struct slice bytes,
                                     struct err *err);

MUST_USE bool codec_to_protobuf(const struct message_type *type, const json_t *message,
                                struct buf *out, struct err *err);
