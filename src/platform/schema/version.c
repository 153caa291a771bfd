/* A message as one version has it. Clients refuse an operation with a field or a type that they do
 * not expect, so this is more than a nicety. */
#include "platform/schema/any.h"
#include "platform/schema/codec.h"

static json_t *field_in_version(const struct message_field *field, enum api_version version,
                                json_t *value)
{
    if (!field_holds(field, FORM_OBJECT) && !field_holds(field, FORM_ANY))
        return json_incref(value);
    const struct message_type *type = target_of(element_of(field));
    if (!field_is_repeated(field))
        return codec_in_version(type, version, value);

    json_t *copy = json_copy(value), *element;
    const char *key;
    size_t index;
    json_array_foreach(value, index, element)
        json_array_set_new(copy, index, codec_in_version(type, version, element));
    json_object_foreach(value, key, element)
        json_object_set_new(copy, key, codec_in_version(type, version, element));
    return copy;
}

static json_t *beta_any(json_t *json)
{
    struct any any;
    struct err unknown;
    if (!any_unpack(json, &any, NULL, &unknown))
        return json_incref(json);
    json_t *url = any_url_for(&any, API_V1BETA1);
    json_t *content = codec_in_version(any.type, any.version, any.content);
    json_t *beta = any_pack(json_slice(url), any.type, content);
    json_decref(url);
    json_decref(any.content);
    return beta;
}

json_t *codec_in_version(const struct message_type *type, enum api_version version,
                         const json_t *message)
{
    json_t *shared = (json_t *)message; /* only its count of references changes */
    if (version == API_V1 && !type->exceeds_v1)
        return json_incref(shared);
    if (type->form == FORM_ANY)
        return beta_any(shared);
    if (type->form != FORM_OBJECT || !json_is_object(message))
        return json_incref(shared);

    json_t *copy = json_object(), *value;
    const char *name;
    json_object_foreach(shared, name, value) {
        const struct message_field *field = message_field_find(type, slice_of(name));
        if (field && field->numbers[version])
            json_object_set_new(copy, name, field_in_version(field, version, value));
    }
    return copy;
}
