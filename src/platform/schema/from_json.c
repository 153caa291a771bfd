/* JSON as clients write it, to canonical form. */
#include "platform/schema/any.h"
#include "platform/schema/codec.h"
#include "platform/schema/scalar.h"

struct reader {
    unsigned depth;
    struct err *err;
};

static json_t *read_message(struct reader *r, const struct message_type *type, const json_t *json,
                            const struct place *at);

static json_t *wrong_kind(struct reader *r, const char *wanted, const json_t *json,
                          const struct place *at)
{
    place_wrong_kind(at, wanted, json, r->err);
    return NULL;
}

static json_t *discard(json_t *json)
{
    json_decref(json);
    return NULL;
}

static json_t *read_string(struct reader *r, const json_t *json, const struct place *at)
{
    return json_is_string(json) ? scalar_from_text(json_slice(json), false, at, r->err)
                                : wrong_kind(r, "a string", json, at);
}

static json_t *read_bytes(struct reader *r, const json_t *json, const struct place *at)
{
    struct buf bytes = BUF_WITH_LIMIT(json_string_length(json));
    bool ok = scalar_to_bytes(json, &bytes, at, r->err) && buf_check(&bytes, "a field", r->err);
    json_t *string = ok ? scalar_from_bytes(buf_slice(&bytes)) : NULL;
    buf_fini(&bytes);
    return string;
}

static json_t *read_single(struct reader *r, const struct message_field *field, const json_t *json,
                           const struct place *at)
{
    uint64_t bits;
    switch (field->type) {
    case TYPE_MESSAGE:
        return read_message(r, target_of(field), json, at);
    case TYPE_STRING:
        return read_string(r, json, at);
    case TYPE_BYTES:
        return read_bytes(r, json, at);
    default:
        return scalar_to_bits(field, json, &bits, at, r->err) ? scalar_from_bits(field, bits)
                                                              : NULL;
    }
}

static json_t *read_list(struct reader *r, const struct message_field *field, const json_t *json,
                         const struct place *at)
{
    if (!json_is_array(json))
        return wrong_kind(r, "a list", json, at);
    json_t *list = json_array();
    for (struct place here = {at}; here.index < json_array_size(json); here.index++) {
        json_t *element = read_single(r, field, json_array_get(json, here.index), &here);
        if (!element)
            return discard(list);
        json_array_append_new(list, element);
    }
    return list;
}

static bool read_entry(struct reader *r, const struct message_field *field, const json_t *json,
                       json_t *map, const struct place *at)
{
    const struct message_field *key_field = map_key_of(field);
    json_t *key = NULL;
    uint64_t bits;
    if (scalar_is_number(key_field)) {
        if (!scalar_key_to_bits(key_field, at->key, &bits, at, r->err))
            return false;
        key = scalar_key_from_bits(key_field, bits);
    }
    r->depth++; /* in protobuf an entry is a message */
    json_t *value = read_single(r, element_of(field), json, at);
    r->depth--;
    if (value)
        json_object_set_new_nocheck(map, key ? json_string_value(key) : at->key, value);
    json_decref(key);
    return value != NULL;
}

static json_t *read_map(struct reader *r, const struct message_field *field, const json_t *json,
                        const struct place *at)
{
    if (!json_is_object(json))
        return wrong_kind(r, "an object", json, at);
    json_t *map = json_object(), *value;
    struct place here = {at};
    json_object_foreach((json_t *)json, here.key, value) {
        if (!read_entry(r, field, value, map, &here))
            return discard(map);
    }
    return map;
}

static json_t *read_field(struct reader *r, const struct message_field *field, const json_t *json,
                          const struct place *at)
{
    return field->flags & FLAG_LIST  ? read_list(r, field, json, at)
           : field->flags & FLAG_MAP ? read_map(r, field, json, at)
                                     : read_single(r, field, json, at);
}

/* Whether protobuf would have sent nothing for it. gcloud spells defaults out. */
static bool is_unset(const struct beta_field *field, const json_t *json)
{
    if (field->has_presence)
        return json_is_null(json);
    if (json_is_string(json))
        return text_compare(json_slice(json), field->zero) == 0;
    return !json_is_true(json) && json_number_value(json) == 0 &&
           json_array_size(json) + json_object_size(json) == 0;
}

/* Adds the member `name` of `json` to `message`. */
static bool read_member(struct reader *r, const struct message_type *type, const json_t *json,
                        const char *name, json_t *message, const struct place *at)
{
    const json_t *member = json_object_get(json, name);
    const struct message_field *field = message_field_find(type, slice_of(name));
    if (!field) {
        const struct beta_field *beta = beta_field_named(type, slice_of(name));
        if (beta && is_unset(beta, member))
            return true;
        place_unknown_name(at, type, slice_of(name), r->err);
        return false;
    }
    struct place here = place_of_field(at, field);
    if (strcmp(name, here.name) != 0 && json_object_get(json, here.name))
        return place_fail(&here, r->err, "it is given a second time, as %s", name);
    if (scalar_is_absent(field, member))
        return true;
    const struct message_field *rival = field_rival(type, field, message);
    if (rival)
        return place_fail(at, r->err, "only one of %s and %s may be set", text_at(rival->json_name),
                          here.name);

    json_t *value = read_field(r, field, member, &here);
    if (!value)
        return false;
    if (!scalar_is_omitted(field, value))
        json_object_set_nocheck(message, here.name, value);
    json_decref(value);
    return true;
}

static json_t *read_object(struct reader *r, const struct message_type *type, const json_t *json,
                           const struct place *at)
{
    json_t *message = json_object(), *member;
    const char *name;
    json_object_foreach((json_t *)json, name, member) {
        if (!read_member(r, type, json, name, message, at))
            return discard(message);
    }
    return message;
}

static json_t *read_any(struct reader *r, const json_t *json, const struct place *at)
{
    if (json_object_size(json) == 0)
        return json_object();
    struct any any;
    if (!any_unpack(json, &any, at, r->err))
        return NULL;
    json_t *content = read_message(r, any.type, any.content, at);
    json_decref(any.content);
    return content ? any_pack(any.url, any.type, content) : NULL;
}

static json_t *read_form(struct reader *r, const struct message_type *type, const json_t *json,
                         const struct place *at)
{
    struct time_value time;
    switch (type->form) {
    case FORM_WRAPPER:
    case FORM_COLLECTION:
        return read_field(r, fields_of(type), json, at);
    case FORM_VALUE:
        return json_is_string(json) /* which may hold a NUL */
                   ? json_deep_copy(json)
                   : read_single(r, scalar_value_field(type, json), json, at);
    case FORM_TIMESTAMP:
    case FORM_DURATION:
        return scalar_to_time(type->form, json, &time, at, r->err)
                   ? scalar_from_time(type->form, time, at, r->err)
                   : NULL;
    case FORM_MASK:
        return read_string(r, json, at);
    default:
        return !json_is_object(json)    ? wrong_kind(r, "an object", json, at)
               : type->form == FORM_ANY ? read_any(r, json, at)
                                        : read_object(r, type, json, at);
    }
}

static json_t *read_message(struct reader *r, const struct message_type *type, const json_t *json,
                            const struct place *at)
{
    if (r->depth >= CODEC_MAX_DEPTH)
        return place_fail_null(at, r->err, "messages are nested more than %d deep",
                               CODEC_MAX_DEPTH);
    r->depth++;
    json_t *message = read_form(r, type, json, at);
    r->depth--;
    return message;
}

json_t *codec_from_json(const struct message_type *type, const json_t *json, struct err *err)
{
    return read_message(&(struct reader){.err = err}, type, json ? json : json_null(), NULL);
}
