#include "platform/schema/mask.h"

#include "base/arena.h"
#include "base/text.h"
#include "platform/schema/place.h"
#include "platform/schema/spelling.h"

#define MAX_STEPS 32

/* One level of a path: a field of `owner`, a key, or, with no names at all, every element. */
struct step {
    const struct message_type *owner;
    const struct message_field *field;
    const char *names[3]; /* as written, and for a key its other spellings */
};

struct mask_path {
    struct step steps[MAX_STEPS];
    size_t count; /* 0 for the whole message */
};

struct segment {
    struct slice text;
    bool is_quoted, is_last;
};

/* Takes a segment, and the dot or the comma after it. */
static bool take_segment(struct slice *mask, struct segment *segment, struct err *err)
{
    segment->is_quoted = slice_take_prefix(mask, SLICE("`"));
    size_t size = strcspn(mask->data, segment->is_quoted ? "`" : ".,");
    segment->text = (struct slice){mask->data, size};
    *mask = slice_from(*mask, size);
    if (segment->is_quoted && !slice_take_prefix(mask, SLICE("`")))
        return err_set(err, ERR_INVALID_ARGUMENT, "a backtick is not closed");
    if (!segment->is_quoted && (segment->text = slice_trim(segment->text)).size == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "a name is missing");
    segment->is_last = !slice_take_prefix(mask, SLICE("."));
    return !segment->is_last || mask->size == 0 || slice_take_prefix(mask, SLICE(",")) ||
           err_set(err, ERR_INVALID_ARGUMENT, "a dot or a comma must follow a quoted key");
}

static const char *respell(struct arena *arena, struct slice name,
                           void (*add)(struct buf *out, struct slice name))
{
    struct buf text = BUF_WITH_LIMIT(2 * name.size);
    add(&text, name);
    const char *copy = arena_copy(arena, buf_slice(&text)).data;
    buf_fini(&text);
    return copy;
}

static struct step key_step(struct arena *arena, const struct segment *key)
{
    struct step step = {.names = {arena_copy(arena, key->text).data}};
    if (!key->is_quoted) {
        step.names[1] = respell(arena, key->text, spelling_add_snake);
        step.names[2] = respell(arena, key->text, spelling_add_camel);
    }
    return step;
}

/* What a path has reached: a message, or else the list or the map of a field, or else neither. */
struct position {
    const struct message_type *type;
    const struct message_field *repeated;
};

static struct position position_in(const struct message_field *field)
{
    return (struct position){field->type == TYPE_MESSAGE ? target_of(field) : NULL};
}

static bool add_step(struct arena *arena, const struct segment *segment, struct position *at,
                     struct mask_path *path, struct err *err)
{
    if (path->count == MAX_STEPS)
        return err_set(err, ERR_INVALID_ARGUMENT, "a path has more than %d parts", MAX_STEPS);
    struct step *step = &path->steps[path->count++];
    bool is_star = !segment->is_quoted && slice_equal(segment->text, SLICE("*"));
    const struct message_type *type = at->type;

    if (at->repeated) {
        bool is_key = at->repeated->flags & FLAG_MAP && !is_star;
        *step = is_key ? key_step(arena, segment) : (struct step){0};
        *at = position_in(element_of(at->repeated));
        return is_key || is_star || add_step(arena, segment, at, path, err);
    }
    if (type && (type->form == FORM_COLLECTION || type->form == FORM_VALUE)) {
        *step = key_step(arena, segment);
        return true;
    }
    if (!type || type->form != FORM_OBJECT)
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" follows a field that has no parts",
                       text_shown(segment->text).text);

    const struct message_field *field = message_field_find(type, segment->text);
    if (!field) {
        place_unknown_name(NULL, type, segment->text, err);
        return false;
    }
    *step = (struct step){type, field, {text_at(field->json_name)}};
    *at = field_is_repeated(field) ? (struct position){.repeated = field} : position_in(field);
    return true;
}

static bool take_path(struct arena *arena, const struct message_type *type, struct slice *mask,
                      struct mask_path *path, struct err *err)
{
    struct position at = {type};
    struct segment segment = {0};
    for (path->count = 0; !segment.is_last;) {
        if (!take_segment(mask, &segment, err))
            return false;
        bool is_all =
            segment.is_last && !segment.is_quoted && slice_equal(segment.text, SLICE("*"));
        if (!is_all && !add_step(arena, &segment, &at, path, err))
            return false;
    }
    return true;
}

typedef bool path_action(const struct mask_path *path, const json_t *from, json_t *to,
                         struct err *err);

static bool for_each_path(const struct message_type *type, const char *mask, path_action *action,
                          const json_t *from, json_t *to, struct err *err)
{
    struct slice rest = slice_of(mask);
    struct arena arena = {0};
    struct mask_path path;
    bool ok = true;
    for (size_t count = 0; ok && rest.size; count++)
        ok = (count < MASK_MAX_PATHS ||
              err_set(err, ERR_INVALID_ARGUMENT, "it has more than %d paths", MASK_MAX_PATHS)) &&
             take_path(&arena, type, &rest, &path, err) && action(&path, from, to, err);
    arena_fini(&arena);
    return ok || err_wrap(err, "the mask \"%s\"", text_shown(slice_of(mask)).text);
}

/* The first of the step's names that either object has. */
static const char *name_in(const struct step *step, const json_t *a, const json_t *b)
{
    for (size_t i = 0; i < COUNT_OF(step->names) && step->names[i]; i++)
        if (json_object_get(a, step->names[i]) || json_object_get(b, step->names[i]))
            return step->names[i];
    return step->names[0];
}

/* Adds the part of `from` that the steps lead to to `to`, which is NULL or what was selected from
 * it before. Returns a new reference to the result, or NULL while that is nothing. */
static json_t *select_steps(const struct step *step, size_t count, json_t *from, json_t *to)
{
    if (count == 0 || !from || to == from)
        return json_incref(from);
    if (step->names[0]) {
        const char *name = name_in(step, from, NULL);
        json_t *part = select_steps(step + 1, count - 1, json_object_get(from, name),
                                    json_object_get(to, name));
        to = to || !part ? json_incref(to) : json_object();
        if (part)
            json_object_set_new(to, name, part);
        return to;
    }

    to = to ? json_incref(to) : json_is_array(from) ? json_array() : json_object();
    const char *key;
    size_t index;
    json_t *element;
    json_object_foreach(from, key, element) {
        json_t *part = select_steps(step + 1, count - 1, element, json_object_get(to, key));
        json_object_set_new(to, key, part ? part : json_object());
    }
    json_array_foreach(from, index, element) {
        if (index == json_array_size(to))
            json_array_append_new(to, json_object());
        json_array_set_new(to, index,
                           select_steps(step + 1, count - 1, element, json_array_get(to, index)));
    }
    return to;
}

static bool select_path(const struct mask_path *path, const json_t *from, json_t *to,
                        struct err *err)
{
    if (path->count == 0)
        json_object_update(to, (json_t *)from);
    else
        json_decref(select_steps(path->steps, path->count, (json_t *)from, to));
    return true;
}

json_t *mask_select(const struct message_type *type, const char *mask, const json_t *message,
                    struct err *err)
{
    json_t *shared = json_object();
    bool ok = for_each_path(type, mask && mask[0] ? mask : "*", select_path, message, shared, err);
    json_t *selected = ok ? json_deep_copy(shared) : NULL;
    json_decref(shared);
    return selected;
}

/* Sets a member to `value`, which it takes, and clears the one that it excludes. */
static void set_member(json_t *object, const struct step *step, const char *name, json_t *value)
{
    const struct message_field *rival =
        step->field ? field_rival(step->owner, step->field, object) : NULL;
    if (rival)
        json_object_del(object, text_at(rival->json_name));
    json_object_set_new(object, name, value);
}

static void update_steps(const struct step *step, size_t count, const json_t *from, json_t *to)
{
    if (step->field && step->field->flags & FLAG_OUTPUT_ONLY)
        return;
    const char *name = name_in(step, from, to);
    const json_t *wanted = json_object_get(from, name);
    if (count == 1) {
        if (wanted)
            set_member(to, step, name, json_deep_copy(wanted));
        else
            json_object_del(to, name);
        return;
    }
    json_t *stored = json_object_get(to, name);
    bool is_new = !json_is_object(stored);
    stored = is_new ? json_object() : json_incref(stored);
    update_steps(step + 1, count - 1, wanted, stored);
    if (is_new && json_object_size(stored) > 0)
        set_member(to, step, name, json_incref(stored));
    else if (json_object_size(stored) == 0 && step->field && step->field->flags & FLAG_MAP)
        json_object_del(to, name);
    json_decref(stored);
}

static bool update_path(const struct mask_path *path, const json_t *from, json_t *to,
                        struct err *err)
{
    for (size_t i = 0; i < path->count; i++)
        if (!path->steps[i].names[0])
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "an update cannot go through every element of %s; name it whole",
                           path->steps[i - 1].names[0]);
    if (path->count > 0) {
        update_steps(path->steps, path->count, from, to);
    } else {
        json_object_clear(to);
        json_object_update_new(to, json_deep_copy(from));
    }
    return true;
}

static void update_present(const struct message_type *type, const json_t *from, json_t *to)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        struct step step = {type, field, {text_at(field->json_name)}};
        if (json_object_get(from, step.names[0]))
            update_steps(&step, 1, from, to);
    }
}

static bool protect(const struct message_type *type, const json_t *before, json_t *after,
                    const struct place *at, struct err *err);

/* Nothing says which element of a changed list was which, so each counts as new. */
static bool protect_inside(const struct message_field *field, const json_t *before, json_t *after,
                           const struct place *at, struct err *err)
{
    const struct message_type *type = target_of(element_of(field));
    if (!field_is_repeated(field))
        return protect(type, before, after, at, err);
    struct place here = {at};
    json_t *element;
    json_array_foreach(after, here.index, element) {
        if (!protect(type, NULL, element, &here, err))
            return false;
    }
    json_object_foreach(after, here.key, element) {
        if (!protect(type, json_object_get(before, here.key), element, &here, err))
            return false;
    }
    return true;
}

/* Undoes what an update did to output-only fields, and fails if it changed an immutable one.
 * `before` is NULL for a message that the update brought in. */
static bool protect(const struct message_type *type, const json_t *before, json_t *after,
                    const struct place *at, struct err *err)
{
    for (size_t i = 0; i < type->field_count; i++) {
        const struct message_field *field = &fields_of(type)[i];
        struct place here = place_of_field(at, field);
        json_t *was = json_object_get(before, here.name), *is = json_object_get(after, here.name);
        if (was == is || json_equal(was, is))
            continue;
        if (field->flags & FLAG_OUTPUT_ONLY) {
            json_object_del(after, here.name);
            if (was && !field_rival(type, field, after))
                json_object_set(after, here.name, was);
            continue;
        }
        if (is && field_holds(field, FORM_OBJECT) && !protect_inside(field, was, is, &here, err))
            return false;
        if (before && field->flags & FLAG_IMMUTABLE && !json_equal(was, is))
            return place_fail(&here, err, "this field is immutable, so an update cannot change it");
    }
    return true;
}

bool mask_update(const struct message_type *type, const char *mask, const json_t *wanted,
                 json_t *stored, struct err *err)
{
    json_t *updated = json_deep_copy(stored);
    bool has_mask = mask && mask[0];
    if (!has_mask)
        update_present(type, wanted, updated);
    bool ok = (!has_mask || for_each_path(type, mask, update_path, wanted, updated, err)) &&
              protect(type, stored, updated, NULL, err);
    if (ok) {
        json_object_clear(stored);
        json_object_update(stored, updated);
    }
    json_decref(updated);
    return ok;
}
