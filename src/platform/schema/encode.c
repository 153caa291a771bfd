/* Canonical form to protobuf. The server builds messages too, so nothing is taken on trust. */

#include "platform/schema/any.h"
#include "platform/schema/codec.h"
#include "platform/schema/scalar.h"
#include "platform/schema/spelling.h"

#define CLIENT_MAX_DEPTH 100

/* The numbers of the two fields of an Any, a Timestamp, a Duration or a map's entry. */
enum { FIRST = 1, SECOND = 2 };

struct encoder {
    enum api_version version;
    unsigned depth;
    struct buf *out;
    struct err *err;
};

static bool encode_message(struct encoder *e, const struct message_type *type, const json_t *json,
                           const struct place *at);

static bool wrong_kind(struct encoder *e, const char *wanted, const json_t *json,
                       const struct place *at)
{
    place_wrong_kind(at, wanted, json, e->err);
    return false;
}

static void add_number(struct encoder *e, uint32_t number, enum wire_type type, uint64_t bits)
{
    protowire_add_tag(e->out, number, type);
    protowire_add_bits(e->out, type, bits);
}

static bool encode_single(struct encoder *e, const struct message_field *field, const json_t *json,
                          const struct place *at)
{
    uint32_t number = field->numbers[e->version];
    if (scalar_is_number(field)) {
        uint64_t bits;
        if (!scalar_to_bits(field, json, &bits, at, e->err))
            return false;
        add_number(e, number, scalar_wire_type(field), bits);
        return true;
    }
    if (field->type == TYPE_STRING) {
        protowire_add_bytes(e->out, number, json_slice(json));
        return json_is_string(json) || wrong_kind(e, "a string", json, at);
    }
    size_t opened = protowire_open(e->out, number);
    bool ok = field->type == TYPE_BYTES ? scalar_to_bytes(json, e->out, at, e->err)
                                        : encode_message(e, target_of(field), json, at);
    protowire_close(e->out, opened);
    return ok;
}

static bool encode_packed(struct encoder *e, const struct message_field *field, const json_t *list,
                          const struct place *at)
{
    size_t opened = protowire_open(e->out, field->numbers[e->version]);
    for (struct place here = {at}; here.index < json_array_size(list); here.index++) {
        uint64_t bits;
        if (!scalar_to_bits(field, json_array_get(list, here.index), &bits, &here, e->err))
            return false;
        protowire_add_bits(e->out, scalar_wire_type(field), bits);
    }
    protowire_close(e->out, opened);
    return true;
}

static bool encode_list(struct encoder *e, const struct message_field *field, const json_t *list,
                        const struct place *at)
{
    if (!json_is_array(list))
        return wrong_kind(e, "a list", list, at);
    if (scalar_is_number(field) && json_array_size(list) > 0)
        return encode_packed(e, field, list, at);
    for (struct place here = {at}; here.index < json_array_size(list); here.index++)
        if (!encode_single(e, field, json_array_get(list, here.index), &here))
            return false;
    return true;
}

static bool encode_entry(struct encoder *e, const struct message_field *field, const json_t *value,
                         const struct place *at)
{
    size_t opened = protowire_open(e->out, field->numbers[e->version]);
    const struct message_field *key_field = map_key_of(field);
    uint64_t bits;
    if (!scalar_is_number(key_field))
        protowire_add_bytes(e->out, FIRST, slice_of(at->key));
    else if (scalar_key_to_bits(key_field, at->key, &bits, at, e->err))
        add_number(e, FIRST, scalar_wire_type(key_field), bits);
    else
        return false;
    e->depth++;
    bool ok = encode_single(e, element_of(field), value, at);
    e->depth--;
    protowire_close(e->out, opened);
    return ok;
}

static bool encode_field(struct encoder *e, const struct message_field *field, const json_t *json,
                         const struct place *at)
{
    if (field->flags & FLAG_LIST)
        return encode_list(e, field, json, at);
    if (!(field->flags & FLAG_MAP))
        return encode_single(e, field, json, at);
    if (!json_is_object(json))
        return wrong_kind(e, "an object", json, at);
    struct place here = {at};
    json_t *value;
    json_object_foreach((json_t *)json, here.key, value) {
        if (!encode_entry(e, field, value, &here))
            return false;
    }
    return true;
}

static bool encode_object(struct encoder *e, const struct message_type *type, const json_t *json,
                          const struct place *at)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)json, name, value) {
        const struct message_field *field = message_field_find(type, slice_of(name));
        if (!field) {
            place_unknown_name(at, type, slice_of(name), e->err);
            return false;
        }
        struct place here = place_of_field(at, field);
        if (field->numbers[e->version] && !scalar_is_absent(field, value) &&
            !encode_field(e, field, value, &here))
            return false;
    }
    return true;
}

static bool encode_any(struct encoder *e, const json_t *json, const struct place *at)
{
    if (json_object_size(json) == 0)
        return true;
    struct any any;
    if (!any_unpack(json, &any, at, e->err))
        return false;
    json_t *url = any_url_for(&any, e->version);
    protowire_add_bytes(e->out, FIRST, json_slice(url));
    json_decref(url);

    struct encoder inner = *e;
    inner.version = any.version;
    size_t opened = protowire_open(e->out, SECOND);
    bool ok = encode_message(&inner, any.type, any.content, at);
    protowire_close(e->out, opened);
    json_decref(any.content);
    return ok;
}

static bool encode_time(struct encoder *e, enum type_form form, const json_t *json,
                        const struct place *at)
{
    struct time_value time;
    if (!scalar_to_time(form, json, &time, at, e->err))
        return false;
    if (time.seconds)
        add_number(e, FIRST, WIRE_VARINT, (uint64_t)time.seconds);
    if (time.nanos)
        add_number(e, SECOND, WIRE_VARINT, (uint64_t)(int64_t)time.nanos);
    return true;
}

static bool encode_mask(struct encoder *e, const json_t *json, const struct place *at)
{
    for (struct slice rest = json_slice(json); rest.size;) {
        size_t opened = protowire_open(e->out, FIRST);
        spelling_add_snake(e->out, slice_take_until(&rest, ','));
        protowire_close(e->out, opened);
    }
    return json_is_string(json) || wrong_kind(e, "a string", json, at);
}

static bool encode_form(struct encoder *e, const struct message_type *type, const json_t *json,
                        const struct place *at)
{
    switch (type->form) {
    case FORM_WRAPPER:
    case FORM_COLLECTION:
        return encode_field(e, fields_of(type), json, at);
    case FORM_VALUE:
        return encode_single(e, scalar_value_field(type, json), json, at);
    case FORM_TIMESTAMP:
    case FORM_DURATION:
        return encode_time(e, type->form, json, at);
    case FORM_MASK:
        return encode_mask(e, json, at);
    default:
        return !json_is_object(json)    ? wrong_kind(e, "an object", json, at)
               : type->form == FORM_ANY ? encode_any(e, json, at)
                                        : encode_object(e, type, json, at);
    }
}

static bool encode_message(struct encoder *e, const struct message_type *type, const json_t *json,
                           const struct place *at)
{
    if (e->depth >= CLIENT_MAX_DEPTH)
        return place_fail(at, e->err, "messages are nested more than %d deep", CLIENT_MAX_DEPTH);
    e->depth++;
    bool ok = encode_form(e, type, json, at);
    e->depth--;
    return ok;
}

bool codec_encode(const struct message_type *type, enum api_version version, const json_t *message,
                  struct buf *out, struct err *err)
{
    struct encoder e = {version, .out = out, .err = err};
    return encode_message(&e, type, message ? message : json_null(), NULL) &&
           buf_check(out, "the message", err);
}
