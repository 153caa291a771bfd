#include "platform/schema/rules.h"

#include "platform/schema/place.h"

#define PATH_MAX_BYTES (16 * KIB) /* more than the deepest message needs */

/* What the rules say of one field. */
struct ruling {
    const struct field_rule *own, *rule; /* `rule` is its own, or else that of what holds it */
    bool has_exceptions;                 /* something inside it has a rule of its own */
};

struct walk {
    const struct field_rule *rules;
    struct buf path;
    struct err *err;
    void (*visit)(void *context, const struct field_rule *rule);
    void *context;
};

static const struct field_rule no_rule = {"", REFUSED, "Not supported."};

/* Adds the field to the path. The caller takes it off again. */
static struct ruling enter(struct walk *w, const struct message_field *field,
                           const struct field_rule *outer)
{
    buf_add(&w->path, w->path.size ? SLICE(".") : SLICE(""));
    buf_add(&w->path, slice_of(text_at(field->json_name)));
    struct ruling ruling = {.rule = outer};
    for (const struct field_rule *rule = w->rules; rule->path; rule++) {
        struct slice rest = slice_of(rule->path);
        if (!slice_take_prefix(&rest, buf_slice(&w->path)))
            continue;
        if (rest.size == 0)
            ruling.own = ruling.rule = rule;
        ruling.has_exceptions |= slice_starts_with(rest, SLICE("."));
    }
    return ruling;
}

static bool apply_to_message(struct walk *w, const struct message_type *type,
                             const struct field_rule *outer, json_t *message,
                             const struct place *at);

static bool refuse(struct walk *w, const struct field_rule *rule, const struct place *at)
{
    err_format(w->err, ERR_UNIMPLEMENTED, "this field is not supported");
    if (rule->note && rule != &no_rule)
        err_append(w->err, ": %s", rule->note);
    place_prefix(at, w->err);
    return false;
}

static bool apply_to_single(struct walk *w, const struct message_field *field,
                            const struct field_rule *rule, json_t *value, const struct place *at)
{
    if (field_holds(field, FORM_OBJECT))
        return apply_to_message(w, target_of(field), rule, value, at);
    if (field->type != TYPE_ENUM || !json_is_integer(value) || rule->treatment != HONOURED ||
        enum_value_numbered(field, json_integer_value(value)))
        return true;
    err_format(w->err, ERR_UNIMPLEMENTED, "the value %lld is not known", json_integer_value(value));
    place_blame_age(w->err);
    place_prefix(at, w->err);
    return false;
}

static bool apply_to_values(struct walk *w, const struct message_field *field,
                            const struct field_rule *rule, json_t *values, const struct place *at)
{
    if (!field_is_repeated(field))
        return apply_to_single(w, field, rule, values, at);
    struct place here = {at};
    json_t *value;
    json_array_foreach(values, here.index, value) {
        if (!apply_to_single(w, field, rule, value, &here))
            return false;
    }
    json_object_foreach(values, here.key, value) {
        if (!apply_to_single(w, element_of(field), rule, value, &here))
            return false;
    }
    return true;
}

/* Whether the value is a message with nothing in it that a client can ask for. */
static bool is_vacant(const struct message_field *field, const json_t *value)
{
    if (field->oneof || field_is_repeated(field) || !json_is_object(value))
        return false;
    if (!field_holds(field, FORM_OBJECT))
        return json_object_size(value) == 0;
    const struct message_type *type = target_of(field);
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *inner = &fields_of(type)[i];
        const json_t *member = json_object_get(value, text_at(inner->json_name));
        if (member && !(inner->flags & FLAG_OUTPUT_ONLY) && !is_vacant(inner, member))
            return false;
    }
    return true;
}

static bool apply_to_field(struct walk *w, const struct message_field *field, struct ruling ruling,
                           json_t *message, const struct place *at)
{
    json_t *value = json_object_get(message, at->name);
    if (ruling.rule->treatment == VERBATIM)
        return true;
    bool is_refused = ruling.rule->treatment == REFUSED && !ruling.has_exceptions;
    if (field->flags & FLAG_OUTPUT_ONLY || (is_refused && is_vacant(field, value))) {
        json_object_del(message, at->name);
        return true;
    }
    return is_refused ? refuse(w, ruling.rule, at)
                      : apply_to_values(w, field, ruling.rule, value, at);
}

static bool apply_to_message(struct walk *w, const struct message_type *type,
                             const struct field_rule *outer, json_t *message,
                             const struct place *at)
{
    size_t path_size = w->path.size;
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        struct place here = place_of_field(at, field);
        if (json_object_get(message, here.name) &&
            !apply_to_field(w, field, enter(w, field, outer), message, &here))
            return false;
        w->path.size = path_size;
    }
    return true;
}

bool rules_apply(const struct message_type *type, const struct field_rule *rules, json_t *message,
                 struct err *err)
{
    struct walk w = {rules, BUF_WITH_LIMIT(PATH_MAX_BYTES), err};
    bool ok = apply_to_message(&w, type, &no_rule, message, NULL) &&
              buf_check(&w.path, "a field's path", err);
    buf_fini(&w.path);
    return ok;
}

static bool names_a_field(const struct message_type *type, const char *path)
{
    struct slice rest = slice_of(path), name = slice_take_until(&rest, '.');
    const struct message_field *field = message_field_find(type, name);
    if (!field || text_compare(name, field->json_name) != 0)
        return false;
    return path[name.size] == '\0' || (field_holds(field, FORM_OBJECT) &&
                                       names_a_field(target_of(element_of(field)), rest.data));
}

static bool check_rules(const struct message_type *type, const struct field_rule *rules,
                        struct err *err)
{
    for (const struct field_rule *rule = rules; rule->path; rule++) {
        if (!names_a_field(type, rule->path))
            return err_set(err, ERR_INTERNAL, "the rule for \"%s\" names no field of %s",
                           rule->path, message_type_name(type));
        for (const struct field_rule *earlier = rules; earlier < rule; earlier++)
            if (strcmp(earlier->path, rule->path) == 0)
                return err_set(err, ERR_INTERNAL, "\"%s\" of %s has two rules", rule->path,
                               message_type_name(type));
    }
    return true;
}

static void list_message(struct walk *w, const struct message_type *type,
                         const struct field_rule *outer)
{
    size_t path_size = w->path.size;
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        if (field->flags & FLAG_OUTPUT_ONLY)
            continue;
        struct ruling ruling = enter(w, field, outer);
        if (ruling.own)
            w->visit(w->context, ruling.own);
        else if (ruling.rule == &no_rule && !ruling.has_exceptions)
            w->visit(w->context, &(struct field_rule){buf_string(&w->path), REFUSED, no_rule.note});
        if (ruling.has_exceptions)
            list_message(w, target_of(element_of(field)), ruling.rule);
        w->path.size = path_size;
    }
}

bool rules_list(const struct message_type *type, const struct field_rule *rules,
                void (*visit)(void *context, const struct field_rule *rule), void *context,
                struct err *err)
{
    if (!check_rules(type, rules, err))
        return false;
    struct walk w = {rules, BUF_WITH_LIMIT(PATH_MAX_BYTES), err, visit, context};
    list_message(&w, type, &no_rule);
    buf_fini(&w.path);
    return true;
}
