#include "platform/schema/place.h"

#include "base/text.h"

static void add_path(struct buf *out, const struct place *at)
{
    if (at->parent)
        add_path(out, at->parent);
    if (at->name)
        buf_printf(out, "%s%s", at->parent ? "." : "", at->name);
    else if (at->key)
        buf_printf(out, "[\"%s\"]", text_shown(slice_of(at->key)).text);
    else
        buf_printf(out, "[%zu]", at->index);
}

void place_prefix(const struct place *at, struct err *err)
{
    if (!at)
        return;
    struct buf path = BUF_WITH_LIMIT(64 * KIB);
    add_path(&path, at);
    err_prefix(err, "%s", buf_string(&path));
    buf_fini(&path);
}

void place_wrong_kind(const struct place *at, const char *wanted, const json_t *found,
                      struct err *err)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    if (json_is_string(found))
        place_fail(at, err, "expected %s, not \"%s\"", wanted, text_shown(json_slice(found)).text);
    else if (json_is_integer(found))
        place_fail(at, err, "expected %s, not %lld", wanted, json_integer_value(found));
    else if (json_is_real(found))
        place_fail(at, err, "expected %s, not %.15g", wanted, json_real_value(found));
    else
        place_fail(at, err, "expected %s, not %s", wanted,
                   kinds[found ? json_typeof(found) : JSON_NULL]);
}

void place_blame_age(struct err *err)
{
    err_append(err, "; the client may be newer than this server, which follows %s",
               schema_source());
}

static void refuse_beta_field(const struct place *at, const struct beta_field *field,
                              struct err *err)
{
    struct place here = {at, .name = text_at(field->json_name)};
    place_fail(&here, err, "only v1beta1 has this field, and this server serves v1beta1 as v1");
}

static const char *short_name(const struct message_type *type)
{
    struct slice name = slice_of(message_type_name(type));
    slice_take_prefix(&name, SLICE(VERTEX_V1));
    return name.data;
}

void place_unknown_name(const struct place *at, const struct message_type *type, struct slice name,
                        struct err *err)
{
    const struct beta_field *beta = beta_field_named(type, name);
    if (beta) {
        refuse_beta_field(at, beta, err);
        return;
    }
    bool is_snake = name.size && memchr(name.data, '_', name.size);
    struct nearest nearest = {name};
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        nearest_offer(&nearest, slice_of(text_at(is_snake ? field->proto_name : field->json_name)));
    }
    err_format(err, ERR_INVALID_ARGUMENT, "%s has no field \"%s\"", short_name(type),
               text_shown(name).text);
    if (nearest.best.size)
        nearest_suggest(&nearest, err);
    else
        place_blame_age(err);
    place_prefix(at, err);
}

void place_unknown_number(const struct place *at, const struct message_type *type,
                          enum api_version version, uint32_t number, struct err *err)
{
    const struct beta_field *beta = beta_field_numbered(type, number);
    if (beta && version == API_V1BETA1) {
        refuse_beta_field(at, beta, err);
        return;
    }
    err_format(err, ERR_INVALID_ARGUMENT, "%s has no field number %u", short_name(type), number);
    place_blame_age(err);
    place_prefix(at, err);
}
