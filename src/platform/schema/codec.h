/* codec.h: messages between canonical form (schema.h), JSON as clients write it, and protobuf.
 *
 * Failures are INVALID_ARGUMENT, and give the path of the field. A field that only v1beta1 has is
 * refused by name, but for the few that scripts/generate-schema.py adopts. Reading takes time in
 * proportion to the input, and refuses one whose values would fill more memory than
 * CODEC_SPARE_BYTES plus CODEC_MAX_GROWTH times its size.
 *
 * What an Any holds is in the version that its type URL names. So an operation that is stored as
 * codec_in_version gave it stays right for its client, whose polls name no version. */
#pragma once
#include "platform/schema/schema.h"

/* Messages within messages, as protobuf counts them: each object in a Struct is three. Clients
 * read 100, which leaves room for a list or an operation around whatever we accept. */
#define CODEC_MAX_DEPTH 90

#define CODEC_SPARE_BYTES (64 * MIB)
#define CODEC_MAX_GROWTH 8

/* JSON text from a client, as a new value. A key that is repeated is refused, and so is nesting
 * past JSON_SCAN_MAX_DEPTH. */
MUST_USE json_t *codec_parse_json(struct slice text, struct err *err);

/* Takes either spelling of names, enums by name or number, and numbers in strings. An unknown field
 * is refused, with the nearest match. Returns a new object. */
MUST_USE json_t *codec_from_json(const struct message_type *type, const json_t *json,
                                 struct err *err);

/* The JSON for a caller of that version, as a new reference that may be to `message` itself. The
 * fields that the version lacks are left out, and for v1beta1 type URLs name its types. */
MUST_USE json_t *codec_in_version(const struct message_type *type, enum api_version version,
                                  const json_t *message);

/* From protobuf. A field that the descriptors lack is refused by its number. Returns a new object.
 */
MUST_USE json_t *codec_decode(const struct message_type *type, enum api_version version,
                              struct slice bytes, struct err *err);

/* Appends as protobuf what codec_in_version would give. Members that are null count as absent.
 * Fails with RESOURCE_EXHAUSTED if `out` fills up. */
MUST_USE bool codec_encode(const struct message_type *type, enum api_version version,
                           const json_t *message, struct buf *out, struct err *err);
