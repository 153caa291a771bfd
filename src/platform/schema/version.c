/* A message as v1beta1 has it. Clients refuse an operation with a field or a type that they do not
 * expect, so this is more than a nicety. */
#include "platform/schema/any.h"
#include "platform/schema/codec.h"

static json_t *beta_message(const struct message_type *type, json_t *message);

static json_t *beta_field(const struct message_field *field, json_t *value)
{
    if (!field_holds(field, FORM_OBJECT) && !field_holds(field, FORM_ANY))
        return json_incref(value);
    const struct message_type *type = target_of(element_of(field));
    if (!field_is_repeated(field))
        return beta_message(type, value);

    json_t *copy = json_copy(value), *element;
    const char *key;
    size_t index;
    json_array_foreach(value, index, element)
        json_array_set_new(copy, index, beta_message(type, element));
    json_object_foreach(value, key, element)
        json_object_set_new(copy, key, beta_message(type, element));
    return copy;
}

static json_t *beta_any(json_t *json)
{
    struct any any;
    struct err unknown;
    if (!any_unpack(json, &any, NULL, &unknown))
        return json_incref(json);
    json_t *url = any_url_for(&any, API_V1BETA1);
    json_t *content =
        any.version == API_V1 ? json_incref(any.content) : beta_message(any.type, any.content);
    json_t *beta = any_pack(json_slice(url), any.type, content);
    json_decref(url);
    json_decref(any.content);
    return beta;
}

static json_t *beta_message(const struct message_type *type, json_t *message)
{
    if (type->form == FORM_ANY)
        return beta_any(message);
    if (type->form != FORM_OBJECT || !json_is_object(message))
        return json_incref(message);

    json_t *beta = json_object(), *value;
    const char *name;
    json_object_foreach(message, name, value) {
        const struct message_field *field = message_field_find(type, slice_of(name));
        if (field && field->numbers[API_V1BETA1])
            json_object_set_new(beta, name, beta_field(field, value));
    }
    return beta;
}

json_t *codec_in_version(const struct message_type *type, enum api_version version,
                         const json_t *message)
{
    json_t *shared = (json_t *)message; /* only its count of references changes */
    return version == API_V1 ? json_incref(shared) : beta_message(type, shared);
}
