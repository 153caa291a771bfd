#include "platform/schema/scalar.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/encoding.h"
#include "base/json_real.h"
#include "base/number.h"
#include "base/text.h"
#include "base/timestamp.h"

#define EXACT_LIMIT 0x1p53         /* a double holds every whole number below it */
#define FLOAT_LIMIT 0x1.ffffffp127 /* what is below it rounds to a finite float */

#define SECOND_NS 1000000000
#define FIRST_TIMESTAMP INT64_C(-62135596800) /* the years 1 and 9999 */
#define LAST_TIMESTAMP INT64_C(253402300799)
#define LONGEST_DURATION INT64_C(315576000000)

static const struct traits {
    enum wire_type wire_type;
    bool is_wide, is_signed, is_zigzag; /* for integers */
} traits[] = {
    [TYPE_DOUBLE] = {WIRE_FIXED64},
    [TYPE_FLOAT] = {WIRE_FIXED32},
    [TYPE_BOOL] = {WIRE_VARINT},
    [TYPE_ENUM] = {WIRE_VARINT, .is_signed = true},
    [TYPE_INT32] = {WIRE_VARINT, .is_signed = true},
    [TYPE_INT64] = {WIRE_VARINT, .is_wide = true, .is_signed = true},
    [TYPE_UINT32] = {WIRE_VARINT},
    [TYPE_UINT64] = {WIRE_VARINT, .is_wide = true},
    [TYPE_SINT32] = {WIRE_VARINT, .is_signed = true, .is_zigzag = true},
    [TYPE_SINT64] = {WIRE_VARINT, .is_wide = true, .is_signed = true, .is_zigzag = true},
    [TYPE_FIXED32] = {WIRE_FIXED32},
    [TYPE_FIXED64] = {WIRE_FIXED64, .is_wide = true},
    [TYPE_SFIXED32] = {WIRE_FIXED32, .is_signed = true},
    [TYPE_SFIXED64] = {WIRE_FIXED64, .is_wide = true, .is_signed = true},
    [TYPE_STRING] = {WIRE_BYTES},
    [TYPE_BYTES] = {WIRE_BYTES},
    [TYPE_MESSAGE] = {WIRE_BYTES},
};

union double_bits {
    double value;
    uint64_t bits;
};

union float_bits {
    float value;
    uint32_t bits;
};

enum wire_type scalar_wire_type(const struct message_field *field)
{
    return traits[field->type].wire_type;
}

/* Takes the digits at the front of `text`, and is false if there are none or they overflow. */
static bool take_digits(struct slice *text, uint64_t *value)
{
    size_t count = 0;
    for (*value = 0; count < text->size && (unsigned char)(text->data[count] - '0') < 10; count++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text->data[count] - '0', value))
            return false;
    *text = slice_from(*text, count);
    return count > 0;
}

/* 1.0 and "1e3" count too, but only as far as a double is exact. */
static bool read_whole(const json_t *json, bool *is_negative, uint64_t *magnitude)
{
    if (json_is_integer(json)) {
        *is_negative = json_integer_value(json) < 0;
        *magnitude = (uint64_t)json_integer_value(json);
        *magnitude = *is_negative ? -*magnitude : *magnitude;
        return true;
    }
    struct slice digits = json_slice(json);
    *is_negative = slice_take_prefix(&digits, SLICE("-"));
    if (take_digits(&digits, magnitude) && digits.size == 0)
        return true;

    double value = json_real_value(json);
    if (!(json_is_real(json) || number_parse(json_slice(json), &value)) ||
        fabs(value) >= EXACT_LIMIT || value != floor(value))
        return false;
    *is_negative = value < 0;
    *magnitude = (uint64_t)fabs(value);
    return true;
}

static bool integer_to_bits(const struct traits *type, const json_t *json, uint64_t *bits,
                            const struct place *at, struct err *err)
{
    uint64_t most = (type->is_wide ? UINT64_MAX : UINT32_MAX) >> type->is_signed;
    uint64_t most_negative = type->is_signed ? most + 1 : 0, magnitude;
    bool is_negative;
    if (!read_whole(json, &is_negative, &magnitude) ||
        magnitude > (is_negative ? most_negative : most)) {
        char wanted[80];
        snprintf(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRIu64,
                 (int64_t)-most_negative, most);
        place_wrong_kind(at, wanted, json, err);
        return false;
    }
    *bits = is_negative ? -magnitude : magnitude;
    *bits = type->is_zigzag ? protowire_zigzag(*bits) : *bits;
    return true;
}

static json_t *integer_from_bits(const struct traits *type, uint64_t bits)
{
    bits = type->is_wide ? bits : (uint32_t)bits;
    bits = type->is_zigzag ? protowire_unzigzag(bits) : bits;
    if (!type->is_wide)
        return json_integer(type->is_signed ? (json_int_t)(int32_t)bits : (json_int_t)bits);
    return type->is_signed ? json_sprintf("%" PRId64, (int64_t)bits)
                           : json_sprintf("%" PRIu64, bits);
}

static bool real_to_bits(enum field_type type, const json_t *json, uint64_t *bits,
                         const struct place *at, struct err *err)
{
    double value;
    if (!json_read_real(json, &value) ||
        (type == TYPE_FLOAT && isfinite(value) && fabs(value) >= FLOAT_LIMIT)) {
        place_wrong_kind(at, type == TYPE_FLOAT ? "a number that fits a float" : "a number", json,
                         err);
        return false;
    }
    *bits = type == TYPE_FLOAT ? (union float_bits){(float)value}.bits
                               : (union double_bits){value}.bits;
    return true;
}

/* The decimal that was meant: 0.1f gives 0.1, not 0.10000000149011612. */
static double widen(float value)
{
    double wide;
    for (int digits = FLT_DIG; isfinite(value) && value != 0 && digits <= FLT_DECIMAL_DIG;
         digits++) {
        struct number_text text = number_format(value, digits);
        if (number_parse((struct slice){text.text, text.size}, &wide) && (float)wide == value)
            return wide;
    }
    return value;
}

static bool enum_to_bits(const struct message_field *field, const json_t *json, uint64_t *bits,
                         const struct place *at, struct err *err)
{
    const struct enum_value *value = field->flags & FLAG_NULL && json_is_null(json)
                                         ? enum_value_numbered(field, 0)
                                         : enum_value_named(field, json_slice(json));
    if (value) {
        *bits = (uint64_t)(int64_t)value->number;
        return true;
    }
    double number;
    if (json_is_number(json) || number_parse(json_slice(json), &number))
        return integer_to_bits(&traits[TYPE_ENUM], json, bits, at, err);

    const struct enum_type *type = &schema_enums[field->target];
    char wanted[128];
    snprintf(wanted, sizeof wanted, "a value of %s", strrchr(text_at(type->name), '.') + 1);
    place_wrong_kind(at, wanted, json, err);
    struct nearest nearest = {json_slice(json)};
    for (size_t i = 0; i < type->value_count; i++)
        nearest_offer(&nearest, slice_of(text_at(schema_enum_values[type->first_value + i].name)));
    if (nearest.best.size)
        nearest_suggest(&nearest, err);
    else if (json_is_string(json))
        place_blame_age(err);
    return false;
}

bool scalar_to_bits(const struct message_field *field, const json_t *json, uint64_t *bits,
                    const struct place *at, struct err *err)
{
    switch (field->type) {
    case TYPE_DOUBLE:
    case TYPE_FLOAT:
        return real_to_bits(field->type, json, bits, at, err);
    case TYPE_ENUM:
        return enum_to_bits(field, json, bits, at, err);
    case TYPE_BOOL:
        *bits = json_is_true(json);
        if (!json_is_boolean(json))
            place_wrong_kind(at, "true or false", json, err);
        return json_is_boolean(json);
    default:
        return integer_to_bits(&traits[field->type], json, bits, at, err);
    }
}

json_t *scalar_from_bits(const struct message_field *field, uint64_t bits)
{
    if (field->type == TYPE_DOUBLE)
        return json_of_real((union double_bits){.bits = bits}.value);
    if (field->type == TYPE_FLOAT)
        return json_of_real(widen((union float_bits){.bits = (uint32_t)bits}.value));
    if (field->type == TYPE_BOOL)
        return json_boolean(bits);
    if (field->flags & FLAG_NULL)
        return json_null();
    const struct enum_value *value =
        field->type == TYPE_ENUM ? enum_value_numbered(field, (int32_t)bits) : NULL;
    return value ? json_string_nocheck(text_at(value->name))
                 : integer_from_bits(&traits[field->type], bits);
}

bool scalar_is_omitted(const struct message_field *field, const json_t *value)
{
    if (field->flags & FLAG_PRESENCE)
        return false;
    if (field_is_repeated(field))
        return json_array_size(value) + json_object_size(value) == 0;
    if (!scalar_is_number(field))
        return json_string_length(value) == 0;
    uint64_t bits;
    struct err ignored;
    return scalar_to_bits(field, value, &bits, NULL, &ignored) && bits == 0;
}

bool scalar_key_to_bits(const struct message_field *field, const char *key, uint64_t *bits,
                        const struct place *at, struct err *err)
{
    json_t *json = strcmp(key, "true") == 0    ? json_true()
                   : strcmp(key, "false") == 0 ? json_false()
                                               : json_string_nocheck(key);
    bool ok = scalar_to_bits(field, json, bits, at, err);
    json_decref(json);
    return ok;
}

json_t *scalar_key_from_bits(const struct message_field *field, uint64_t bits)
{
    if (field->type == TYPE_BOOL)
        return json_string(bits ? "true" : "false");
    json_t *key = scalar_from_bits(field, bits);
    if (json_is_string(key))
        return key;
    json_t *text = json_sprintf("%lld", json_integer_value(key));
    json_decref(key);
    return text;
}

bool scalar_to_bytes(const json_t *json, struct buf *out, const struct place *at, struct err *err)
{
    if (json_is_string(json) && base64_decode(out, json_slice(json)))
        return true;
    place_wrong_kind(at, "bytes in base64", json, err);
    return false;
}

json_t *scalar_from_bytes(struct slice bytes)
{
    struct buf text = BUF_WITH_LIMIT(4 * DIV_CEIL(bytes.size, 3));
    base64_encode(&text, bytes);
    json_t *string = json_stringn_nocheck(buf_string(&text), text.size);
    buf_fini(&text);
    return string;
}

json_t *scalar_from_text(struct slice text, bool may_hold_nul, const struct place *at,
                         struct err *err)
{
    if (text.size == 0)
        return json_string_nocheck("");
    size_t valid = text_utf8_prefix(text);
    if (valid < text.size)
        return place_fail_null(at, err, "the text is not UTF-8 at byte %zu", valid);
    if (!may_hold_nul && memchr(text.data, '\0', text.size))
        return place_fail_null(at, err, "the text holds a NUL character");
    return json_stringn_nocheck(text.data, text.size);
}

static bool time_is_valid(enum type_form form, struct time_value t)
{
    if (form == FORM_TIMESTAMP)
        return t.seconds >= FIRST_TIMESTAMP && t.seconds <= LAST_TIMESTAMP && t.nanos >= 0 &&
               t.nanos < SECOND_NS;
    return t.seconds >= -LONGEST_DURATION && t.seconds <= LONGEST_DURATION &&
           t.nanos > -SECOND_NS && t.nanos < SECOND_NS && !(t.seconds > 0 && t.nanos < 0) &&
           !(t.seconds < 0 && t.nanos > 0);
}

static bool read_duration(struct slice text, struct time_value *time)
{
    int sign = slice_take_prefix(&text, SLICE("-")) ? -1 : 1;
    uint64_t seconds, nanos = 0;
    if (!slice_take_suffix(&text, SLICE("s")) || !take_digits(&text, &seconds) ||
        seconds > LONGEST_DURATION)
        return false;
    if (slice_take_prefix(&text, SLICE("."))) {
        size_t decimals = text.size;
        if (decimals > 9 || !take_digits(&text, &nanos))
            return false;
        for (; decimals < 9; decimals++)
            nanos *= 10;
    }
    *time = (struct time_value){sign * (int64_t)seconds, sign * (int32_t)nanos};
    return text.size == 0;
}

bool scalar_to_time(enum type_form form, const json_t *json, struct time_value *time,
                    const struct place *at, struct err *err)
{
    bool ok = form == FORM_TIMESTAMP
                  ? timestamp_parse_exact(json_slice(json), &time->seconds, &time->nanos)
                  : read_duration(json_slice(json), time);
    if (ok && time_is_valid(form, *time))
        return true;
    place_wrong_kind(at,
                     form == FORM_TIMESTAMP ? "a time such as \"2030-01-31T09:00:00Z\""
                                            : "a duration in seconds, such as \"90s\"",
                     json, err);
    return false;
}

static json_t *json_of_timestamp(struct time_value t)
{
    struct timestamp_text micros = timestamp_format(t.seconds * SECOND_US + t.nanos / 1000);
    if (t.nanos % 1000 == 0)
        return json_string_nocheck(micros.text);
    return json_sprintf("%.*s%03dZ", (int)strlen(micros.text) - 1, micros.text, t.nanos % 1000);
}

static json_t *json_of_duration(struct time_value t)
{
    int fraction = abs(t.nanos), decimals = 9;
    for (; decimals > 0 && fraction % 1000 == 0; decimals -= 3)
        fraction /= 1000;
    return json_sprintf("%s%lld%s%.*ds", t.seconds < 0 || t.nanos < 0 ? "-" : "", llabs(t.seconds),
                        decimals ? "." : "", decimals, fraction);
}

json_t *scalar_from_time(enum type_form form, struct time_value time, const struct place *at,
                         struct err *err)
{
    if (!time_is_valid(form, time))
        return place_fail_null(at, err, "%" PRId64 " seconds and %d nanos are not a valid %s",
                               time.seconds, time.nanos,
                               form == FORM_TIMESTAMP ? "Timestamp" : "Duration");
    return form == FORM_TIMESTAMP ? json_of_timestamp(time) : json_of_duration(time);
}

const struct message_field *scalar_value_field(const struct message_type *value_type,
                                               const json_t *json)
{
    static const size_t indices[] = {
        [JSON_NULL] = 0, [JSON_INTEGER] = 1, [JSON_REAL] = 1,   [JSON_STRING] = 2,
        [JSON_TRUE] = 3, [JSON_FALSE] = 3,   [JSON_OBJECT] = 4, [JSON_ARRAY] = 5,
    };
    return &fields_of(value_type)[indices[json_typeof(json)]];
}
