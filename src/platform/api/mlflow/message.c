#include "platform/api/mlflow/message.h"

#include <ctype.h>
#include <errno.h>

#include "base/json_real.h"
#include "base/text.h"

#define MAX_KEY_CHARACTERS 250
#define LAST_TIME_MS INT64_C(253402300799999) /* the end of the year 9999 */

static const struct wire_field *find_field(const struct wire_field *fields, const char *name)
{
    while (fields->name && strcmp(fields->name, name) != 0)
        fields++;
    return fields->name ? fields : NULL;
}

json_t *message_of_query(const struct parameters *query, const struct wire_field *fields)
{
    json_t *message = json_object();
    for (size_t i = 0; i < query->count; i++) {
        const char *name = query->items[i].name;
        const struct wire_field *field = find_field(fields, name);
        json_t *value = json_of_slice(slice_of(query->items[i].value));
        if (!field || !field->most_items)
            json_object_set_new_nocheck(message, name, value);
        else if (json_object_get(message, name))
            json_array_append_new(json_object_get(message, name), value);
        else
            json_object_set_new(message, name, json_pack("[o]", value));
    }
    return message;
}

static bool must_be(const char *what, struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT, "it must be %s", what);
}

static bool check_text(const json_t *value, size_t most, struct err *err)
{
    struct slice text = json_slice(value);
    size_t count = 0;
    for (size_t i = 0; most && text.size > most && i < text.size; i++)
        count += (text.data[i] & 0xc0) != 0x80;
    if (count > most)
        return err_set(err, ERR_INVALID_ARGUMENT, "it has %zu characters, and the limit is %zu",
                       count, most);
    return json_is_string(value) || must_be("text", err);
}

/* MLflow's own stores make files of keys, so these are its rules. */
static bool check_key(struct slice key, struct err *err)
{
    bool ok = !slice_starts_with(key, SLICE("..")) && !slice_ends_with(key, SLICE("/"));
    for (size_t i = 0; i < key.size; i++) {
        unsigned char c = (unsigned char)key.data[i];
        ok = ok && (isalnum(c) || c >= 0x80 || strchr("_-. :/", c));
    }
    for (struct slice rest = key; ok && rest.size;)
        ok = !slice_starts_with(SLICE(".."), slice_take_until(&rest, '/'));
    return ok || err_set(err, ERR_INVALID_ARGUMENT,
                         "\"%s\" must be made of letters, digits, spaces and _ - . : /, with a "
                         "name on both sides of each slash",
                         text_shown(key).text);
}

static bool check_choice(const json_t *value, const char *const *choices, struct err *err)
{
    must_be("one of", err);
    for (size_t i = 0; choices[i]; i++) {
        if (slice_equal(json_slice(value), slice_of(choices[i])))
            return true;
        err_append(err, "%s %s", i ? "," : "", choices[i]);
    }
    return false;
}

static bool read_integer(const json_t *value, int64_t *number)
{
    double real = json_real_value(value);
    if (json_is_integer(value)) {
        *number = json_integer_value(value);
        return true;
    }
    if (json_is_real(value) && real > -0x1p63 && real < 0x1p63) {
        *number = (int64_t)real;
        return (double)*number == real;
    }
    char *end = NULL;
    errno = 0;
    *number = json_string_length(value) ? strtoll(json_string_value(value), &end, 10) : 0;
    return end && !*end && !errno;
}

static json_t *new_integer(const json_t *value, bool is_time, struct err *err)
{
    int64_t number;
    if (read_integer(value, &number) && (!is_time || (number >= 0 && number <= LAST_TIME_MS)))
        return json_integer(number);
    must_be(is_time ? "a time in whole milliseconds since 1970" : "a whole number of 64 bits", err);
    return NULL;
}

static json_t *new_switch(json_t *value, struct err *err)
{
    bool is_on = json_is_true(value) || slice_is_word(json_slice(value), "true");
    if (is_on || json_is_false(value) || slice_is_word(json_slice(value), "false"))
        return json_boolean(is_on);
    must_be("true or false", err);
    return NULL;
}

/* Returns a new reference to the value as it is to be kept, or NULL. */
static json_t *check_value(json_t *value, const struct wire_field *field, struct err *err)
{
    double ignored;
    bool ok = false;
    switch (field->type) {
    case WIRE_TEXT:
        ok = check_text(value, field->most_characters, err);
        break;
    case WIRE_KEY:
        ok = check_text(value, MAX_KEY_CHARACTERS, err) && check_key(json_slice(value), err);
        break;
    case WIRE_CHOICE:
        ok = check_choice(value, field->choices, err);
        break;
    case WIRE_SWITCH:
        return new_switch(value, err);
    case WIRE_INTEGER:
    case WIRE_TIME:
        return new_integer(value, field->type == WIRE_TIME, err);
    case WIRE_DOUBLE:
        ok = json_read_real(value, &ignored) ||
             must_be("a number, \"NaN\", \"Infinity\" or \"-Infinity\"", err);
        break;
    case WIRE_MESSAGE:
        ok = message_check(value, field->fields, err);
        break;
    }
    return ok ? json_incref(value) : NULL;
}

static bool check_list(json_t *list, const struct wire_field *field, struct err *err)
{
    if (!json_is_array(list))
        return err_set(err, ERR_INVALID_ARGUMENT, "%s must be a list", field->name);
    if (json_array_size(list) > field->most_items)
        return err_set(err, ERR_INVALID_ARGUMENT, "a request may have %zu %s, and this has %zu",
                       field->most_items, field->name, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_set_new(list, i, check_value(json_array_get(list, i), field, err)) != 0)
            return err_wrap(err, "%s[%zu]", field->name, i);
    return true;
}

static bool check_field(json_t *message, const struct wire_field *field, struct err *err)
{
    json_t *value = json_object_get(message, field->name);
    bool is_empty = json_is_string(value) && !json_string_length(value);
    if (!value || json_is_null(value) || (is_empty && field->is_required)) {
        json_object_del(message, field->name);
        return !field->is_required ||
               err_set(err, ERR_INVALID_ARGUMENT, "%s is required", field->name);
    }
    if (field->most_items)
        return check_list(value, field, err);
    return json_object_set_new(message, field->name, check_value(value, field, err)) == 0 ||
           err_wrap(err, "%s", field->name);
}

static bool refuse_field(const char *name, const struct wire_field *fields, struct err *err)
{
    struct nearest nearest = {.word = slice_of(name)};
    for (; fields->name; fields++)
        nearest_offer(&nearest, slice_of(fields->name));
    err_format(err, ERR_INVALID_ARGUMENT, "Trainyard does not take the field \"%s\" here",
               text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    return false;
}

bool message_check(json_t *message, const struct wire_field *fields, struct err *err)
{
    if (!json_is_object(message))
        return must_be("a JSON object", err);
    const char *name;
    json_t *value;
    json_object_foreach(message, name, value)
        if (!find_field(fields, name))
            return refuse_field(name, fields, err);
    for (; fields->name; fields++)
        if (!check_field(message, fields, err))
            return false;
    return true;
}

int64_t message_integer(const json_t *message, const char *name, int64_t if_absent)
{
    const json_t *value = json_object_get(message, name);
    return value ? json_integer_value(value) : if_absent;
}
