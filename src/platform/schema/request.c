/* A REST request's message. The query and then the path are written into the body's JSON as the
 * client might have spelt them there, and the codec reads the whole. */
#include "base/text.h"
#include "platform/schema/codec.h"
#include "platform/schema/routing.h"
#include "platform/schema/scalar.h"
#include "platform/schema/segments.h"

/* Those that start with $ pass too. */
static const char *const system_parameters[] = {
    "access_token", "alt",         "bearer_token", "callback",  "fields",     "key",
    "oauth_token",  "pp",          "prettyPrint",  "quotaUser", "uploadType", "upload_protocol",
    "userIp",       "userProject",
};

/* A member of the request that a dotted name leads to, which need not be there yet. */
struct target {
    const struct message_field *field;
    json_t *object; /* NULL if the body has something else in its place, which the codec refuses */
    const char *key;
};

static const char *key_in(const json_t *object, const struct message_field *field)
{
    const char *proto_name = text_at(field->proto_name);
    return json_object_get(object, proto_name) ? proto_name : text_at(field->json_name);
}

/* The member, which is set to `blank` if it is absent or null. Takes `blank`. */
static json_t *member_or(const struct target *target, json_t *blank)
{
    json_t *member = json_object_get(target->object, target->key);
    if (!member || json_is_null(member))
        json_object_set(target->object, target->key, blank);
    json_decref(blank);
    return json_object_get(target->object, target->key);
}

static bool find_target(const struct message_type *type, json_t *request, const char *dotted,
                        struct target *target, struct err *err)
{
    target->object = request;
    struct slice rest = slice_of(dotted);
    for (unsigned depth = 0; depth < CODEC_MAX_DEPTH; depth++) {
        struct slice name = slice_take_until(&rest, '.');
        const struct message_field *field = message_field_find(type, name);
        if (!field) {
            place_unknown_name(NULL, type, name, err);
            return false;
        }
        target->field = field;
        target->key = key_in(target->object, field);
        if (name.data[name.size] == '\0')
            return true;

        if (field->flags & FLAG_LIST ||
            !(field->flags & FLAG_MAP || field_holds(field, FORM_OBJECT)))
            return err_set(err, ERR_INVALID_ARGUMENT, "a URL cannot name what is inside %s",
                           text_at(field->json_name));
        target->object = member_or(target, json_object());
        if (field->flags & FLAG_MAP) {
            target->field = element_of(field);
            target->key = rest.data;
            return true;
        }
        type = target_of(field);
    }
    return err_set(err, ERR_INVALID_ARGUMENT, "it is nested more than %d deep", CODEC_MAX_DEPTH);
}

/* The codec takes everything in a string but a bool. */
static json_t *value_of(const struct message_field *field, struct slice text, struct err *err)
{
    bool is_bool = message_field_facts(field).kind == VALUE_BOOLEAN;
    if (is_bool && (slice_is_word(text, "true") || slice_is_word(text, "false")))
        return json_boolean(slice_is_word(text, "true"));
    return scalar_from_text(text, false, NULL, err);
}

static bool is_system_parameter(const struct message_type *type, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(system_parameters); i++)
        if (strcmp(name, system_parameters[i]) == 0)
            return !message_field_find(type, slice_of(name));
    return name[0] == '$';
}

static bool add_parameter(const struct message_type *type, const struct parameter *parameter,
                          json_t *request, struct err *err)
{
    struct slice name = slice_of(parameter->name);
    if (text_utf8_prefix(name) < name.size)
        return err_set(err, ERR_INVALID_ARGUMENT, "its name is not UTF-8");
    struct target target;
    if (!find_target(type, request, parameter->name, &target, err))
        return false;
    bool is_list = target.field->flags & FLAG_LIST;
    if (!is_list && json_object_get(target.object, target.key))
        return err_set(err, ERR_INVALID_ARGUMENT, "it takes one value, and has one already");
    json_t *value = value_of(target.field, slice_of(parameter->value), err);
    if (value && is_list)
        json_array_append_new(member_or(&target, json_array()), value);
    else if (value)
        json_object_set_new(target.object, target.key, value);
    return value != NULL;
}

static bool add_query(const struct message_type *type, const struct parameters *query,
                      json_t *request, struct err *err)
{
    for (size_t i = 0; query && i < query->count; i++) {
        const struct parameter *parameter = &query->items[i];
        if (!is_system_parameter(type, parameter->name) &&
            !add_parameter(type, parameter, request, err))
            return err_wrap(err, "the query parameter \"%s\"",
                            text_shown(slice_of(parameter->name)).text);
    }
    return true;
}

/* An escaped slash stays escaped, or it would add a level to the resource's name. */
static bool add_unescaped(struct buf *out, struct slice segment)
{
    struct arena arena = {0};
    const char *text = url_decode(&arena, segment);
    for (const char *c = text; c && *c; c++)
        buf_add(out, *c == '/' ? SLICE("%2F") : (struct slice){c, 1});
    arena_fini(&arena);
    return text != NULL;
}

static bool add_variable(const struct message_type *type, const struct path_variable *variable,
                         const struct segments *path, json_t *request, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(64 * KIB);
    bool ok = true;
    for (size_t i = variable->before; ok && i + variable->after < path->count; i++) {
        buf_add(&text, i > variable->before ? SLICE("/") : SLICE(""));
        ok = add_unescaped(&text, path->items[i]) ||
             err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" has a bad %% escape",
                     text_shown(path->items[i]).text);
    }
    struct target target;
    ok = ok && (!text.failed || err_set(err, ERR_INVALID_ARGUMENT, "it is too long")) &&
         find_target(type, request, text_at(variable->field_path), &target, err);
    json_t *value = ok ? value_of(target.field, buf_slice(&text), err) : NULL;
    buf_fini(&text);
    if (!value)
        return false;
    json_object_set_new(target.object, target.key, value);
    return true;
}

static bool add_path(const struct message_type *type, const struct http_rule *rule,
                     const char *path, json_t *request, struct err *err)
{
    struct segments segments;
    if (!segments_split(path, &segments))
        return err_set(err, ERR_INVALID_ARGUMENT, "the path names no resource");
    for (size_t i = 0; i < rule->variable_count; i++)
        if (!add_variable(type, &schema_variables[rule->first_variable + i], &segments, request,
                          err))
            return err_wrap(err, "the path");
    return true;
}

static json_t *request_of_body(const struct http_rule *rule, struct slice body, struct err *err)
{
    if (slice_trim(body).size == 0)
        return json_object();
    json_t *json = codec_parse_json(body, err);
    if (!json) {
        err_prefix(err, "the body");
        return NULL;
    }
    if (json_is_null(json))
        return json_object();

    const char *field = text_at(rule->body);
    if (field[0] && field[0] != '*')
        return json_pack("{so}", field, json);
    if (json_is_object(json) && (field[0] || json_object_size(json) == 0))
        return json;
    err_format(err, ERR_INVALID_ARGUMENT,
               field[0] ? "the body must be a JSON object" : "this method takes no body");
    json_decref(json);
    return NULL;
}

json_t *routing_request(const struct rest_route *route, const char *path,
                        const struct parameters *query, struct slice body, struct err *err)
{
    const struct message_type *type = &schema_types[route->method->request];
    json_t *request = request_of_body(route->rule, body, err);
    bool ok = request && add_query(type, query, request, err) &&
              add_path(type, route->rule, path, request, err);
    json_t *message = ok ? codec_from_json(type, request, err) : NULL;
    json_decref(request);
    return message;
}
