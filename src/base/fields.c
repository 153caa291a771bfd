#include "base/fields.h"

#include <stdlib.h>

#include "base/text.h"

static const char *const wanted[] = {
    [FIELD_TEXT] = "text; put it in quotes if it looks like something else",
    [FIELD_SWITCH] = "true or false",
    [FIELD_COUNT] = "a whole number, 0 or more",
    [FIELD_NUMBER] = "a number",
    [FIELD_LIST] = "a list",
    [FIELD_TEXTS] = "a list of texts",
    [FIELD_MAP] = "a mapping of names to values",
    [FIELD_OBJECTS] = "a list of objects",
};

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

/* Templates and editors put numbers in quotes. */
static bool store_count(const json_t *value, uint64_t *count)
{
    struct slice text = json_slice(value);
    if (text.size > 0 && text.size < 19 && strspn(text.data, "0123456789") == text.size) {
        *count = strtoull(text.data, NULL, 10);
        return true;
    }
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static bool store(enum field_kind kind, json_t *value, void *place)
{
    switch (kind) {
    case FIELD_TEXT:
        *(const char **)place = json_string_value(value);
        return is_text(value);
    case FIELD_SWITCH:
        *(bool *)place = json_is_true(value);
        return json_is_boolean(value);
    case FIELD_COUNT:
        return store_count(value, place);
    case FIELD_NUMBER:
        *(double *)place = json_number_value(value);
        return json_is_number(value);
    case FIELD_LIST:
        *(json_t **)place = value;
        return json_is_array(value);
    case FIELD_TEXTS:
        *(json_t **)place = value;
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!is_text(json_array_get(value, i)))
                return false;
        return json_is_array(value);
    case FIELD_MAP:
        *(json_t **)place = value;
        return json_is_object(value);
    case FIELD_OBJECTS:
        *(json_t **)place = value;
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!json_is_object(json_array_get(value, i)))
                return false;
        return json_is_array(value);
    }
    return false;
}

static bool check_name(const char *name, const struct field *fields, struct err *err)
{
    struct nearest nearest = {.word = slice_of(name)};
    for (const struct field *field = fields; field->name; field++) {
        if (strcmp(field->name, name) == 0)
            return true;
        nearest_offer(&nearest, slice_of(field->name));
    }
    err_format(err, ERR_INVALID_ARGUMENT, "there is no field \"%s\"",
               text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    for (size_t i = 0; !nearest.best.size && fields[i].name; i++)
        err_append(err, "%s%s", i ? ", " : "; the fields are ", fields[i].name);
    return false;
}

bool fields_read(const json_t *object, const struct field *fields, void *out, struct err *err)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return err_set(err, ERR_INVALID_ARGUMENT, "it must be %s", wanted[FIELD_MAP]);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        if (!check_name(name, fields, err))
            return false;
    }
    for (const struct field *field = fields; field->name; field++) {
        value = json_object_get(object, field->name);
        bool given = value && !json_is_null(value);
        if (!given && field->required)
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is missing", field->name);
        if (given && !store(field->kind, value, (char *)out + field->offset))
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be %s", field->name,
                           wanted[field->kind]);
    }
    return true;
}
