/* scalar.h: single values between JSON and the bits that stand for them on the wire.
 * A "number" here is whatever protobuf can pack: integers, floats, enums and bools. */
#pragma once
#include "base/protowire.h"
#include "platform/schema/place.h"

enum wire_type scalar_wire_type(const struct message_field *field);

static inline bool scalar_is_number(const struct message_field *field)
{
    return scalar_wire_type(field) != WIRE_BYTES;
}

/* Takes every spelling that the JSON mapping allows. */
MUST_USE bool scalar_to_bits(const struct message_field *field, const json_t *json, uint64_t *bits,
                             const struct place *at, struct err *err);
/* In canonical form. Bits beyond the type's width are dropped, as protobuf does. */
json_t *scalar_from_bits(const struct message_field *field, uint64_t bits);

/* Null stands for no value, except where it is a Value or a NullValue. */
static inline bool scalar_is_absent(const struct message_field *field, const json_t *json)
{
    bool takes_null = field->flags & FLAG_NULL || field_holds(field, FORM_VALUE);
    return json_is_null(json) && (field_is_repeated(field) || !takes_null);
}

/* Whether a value in canonical form is one that the field leaves out. */
bool scalar_is_omitted(const struct message_field *field, const json_t *value);

/* A map's key is a string in JSON, whatever its type. These two are for keys that are numbers. */
MUST_USE bool scalar_key_to_bits(const struct message_field *field, const char *key, uint64_t *bits,
                                 const struct place *at, struct err *err);
json_t *scalar_key_from_bits(const struct message_field *field, uint64_t bits);

/* Appends the bytes that a string of base64 stands for. */
MUST_USE bool scalar_to_bytes(const json_t *json, struct buf *out, const struct place *at,
                              struct err *err);
json_t *scalar_from_bytes(struct slice bytes);

/* A new string. Fails if it is not UTF-8, or holds a NUL that it may not. */
MUST_USE json_t *scalar_from_text(struct slice text, bool may_hold_nul, const struct place *at,
                                  struct err *err);

/* The fields of a Timestamp or a Duration, whichever `form` says. */
struct time_value {
    int64_t seconds;
    int32_t nanos;
};

MUST_USE bool scalar_to_time(enum type_form form, const json_t *json, struct time_value *time,
                             const struct place *at, struct err *err);
MUST_USE json_t *scalar_from_time(enum type_form form, struct time_value time,
                                  const struct place *at, struct err *err);

/* The field of google.protobuf.Value that holds this kind of JSON. */
const struct message_field *scalar_value_field(const struct message_type *value_type,
                                               const json_t *json);
