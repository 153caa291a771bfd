#include "platform/schema/any.h"

#include "base/text.h"

static bool is_in_beta(const struct message_type *type)
{
    return type->has_twin ||
           slice_starts_with(slice_of(message_type_name(type)), SLICE(VERTEX_V1BETA1));
}

bool any_resolve(struct slice url, struct any *any, const struct place *at, struct err *err)
{
    *any = (struct any){url};
    const char *slash = url.size ? memrchr(url.data, '/', url.size) : NULL;
    if (slash && !memchr(url.data, '\0', url.size) && text_is_ascii(url)) {
        struct slice name = slice_between(slash + 1, url.data + url.size);
        any->type = message_type_find(name);
        any->version = slice_starts_with(name, SLICE(VERTEX_V1BETA1)) ? API_V1BETA1 : API_V1;
    }
    if (any->type && (any->version == API_V1 || is_in_beta(any->type)))
        return true;
    return place_fail(at, err, "\"%s\" is not the URL of a type that this server knows",
                      text_shown(url).text);
}

bool any_unpack(const json_t *json, struct any *any, const struct place *at, struct err *err)
{
    json_t *url = json_object_get(json, "@type"), *value = json_object_get(json, "value");
    if (!url)
        return place_fail(at, err, "an Any needs \"@type\"");
    if (!any_resolve(json_slice(url), any, at, err))
        return false;

    /* Go puts Empty under "value" too. */
    if (value && json_object_size(json) == 2 &&
        (any->type->form != FORM_OBJECT || any->type->field_count == 0)) {
        any->content = json_incref(value);
        return true;
    }
    if (any->type->form != FORM_OBJECT)
        return place_fail(at, err, "an Any of %s has \"@type\" and \"value\", and nothing else",
                          message_type_name(any->type));
    any->content = json_copy((json_t *)json);
    json_object_del(any->content, "@type");
    return true;
}

json_t *any_pack(struct slice url, const struct message_type *type, json_t *content)
{
    json_t *json = json_pack("{ss%}", "@type", url.data, url.size);
    if (type->form == FORM_OBJECT)
        json_object_update_new(json, content);
    else
        json_object_set_new(json, "value", content);
    return json;
}

json_t *any_url_for(struct any *any, enum api_version version)
{
    struct slice name = slice_of(message_type_name(any->type));
    bool is_shared = !slice_take_prefix(&name, SLICE(VERTEX_V1));
    if (version == API_V1BETA1 && (is_shared || any->type->has_twin))
        any->version = version;
    return version == API_V1BETA1 && any->type->has_twin
               ? json_sprintf("type.googleapis.com/" VERTEX_V1BETA1 "%s", name.data)
               : json_of_slice(any->url);
}
