#include "platform/control/kfp/parameter.h"

#include <math.h>
#include <stdlib.h>

#include "base/mem.h"
#include "platform/control/kfp/step/value.h"

#define LARGEST_EXACT 9007199254740992.0 /* 2^53 */

bool parameter_type_of(const json_t *definition, enum parameter_type *type, struct err *err)
{
    static const struct {
        const char *name;
        enum parameter_type type;
    } types[] = {
        {"", PARAMETER_ANY},
        {"NUMBER_DOUBLE", PARAMETER_DOUBLE},
        {"DOUBLE", PARAMETER_DOUBLE},
        {"NUMBER_INTEGER", PARAMETER_INTEGER},
        {"INT", PARAMETER_INTEGER},
        {"STRING", PARAMETER_STRING},
        {"BOOLEAN", PARAMETER_BOOLEAN},
        {"LIST", PARAMETER_LIST},
        {"STRUCT", PARAMETER_STRUCT},
        {"TASK_FINAL_STATUS", PARAMETER_STRUCT},
        {"TASK_CONFIG", PARAMETER_STRUCT},
    };
    const char *name = value_type_of(definition);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) == 0) {
            *type = types[i].type;
            return true;
        }
    }
    return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a parameter's type",
                   text_shown(slice_of(name)).text);
}

json_t *parameter_default(const json_t *definition)
{
    json_t *value = json_object_get(definition, "defaultValue");
    return json_is_null(value) ? NULL : value;
}

bool parameter_is_optional(const json_t *definition)
{
    return json_is_true(json_object_get(definition, "isOptional")) ||
           parameter_default(definition) || strcmp(value_type_of(definition), "TASK_CONFIG") == 0;
}

static bool is_not_finite(const json_t *value)
{
    struct slice text = json_slice(value);
    return slice_equal(text, SLICE("NaN")) || slice_equal(text, SLICE("Infinity")) ||
           slice_equal(text, SLICE("-Infinity"));
}

static bool has_type(const json_t *value, enum parameter_type type)
{
    switch (type) {
    case PARAMETER_DOUBLE:
        return json_is_number(value) || is_not_finite(value);
    case PARAMETER_INTEGER:
        return json_is_integer(value);
    case PARAMETER_STRING:
        return json_is_string(value);
    case PARAMETER_BOOLEAN:
        return json_is_boolean(value);
    case PARAMETER_LIST:
        return json_is_array(value);
    case PARAMETER_STRUCT:
        return json_is_object(value);
    default:
        return value != NULL;
    }
}

bool parameter_check(const json_t *value, const json_t *definition, struct err *err)
{
    static const char *const wanted[] = {
        [PARAMETER_ANY] = "a value",
        [PARAMETER_DOUBLE] = "a number",
        [PARAMETER_INTEGER] = "a whole number",
        [PARAMETER_STRING] = "a string",
        [PARAMETER_BOOLEAN] = "true or false",
        [PARAMETER_LIST] = "a list",
        [PARAMETER_STRUCT] = "a dictionary",
    };
    enum parameter_type type;
    if (!parameter_type_of(definition, &type, err))
        return false;
    if (!has_type(value, type))
        return err_set(err, ERR_INVALID_ARGUMENT, "it must be %s, not %s", wanted[type],
                       parameter_shown(value).text);
    const json_t *literals = json_object_get(definition, "literals");
    for (size_t i = 0; i < json_array_size(literals); i++)
        if (json_equal(value, json_array_get(literals, i)))
            return true;
    return json_array_size(literals) == 0 ||
           err_set(err, ERR_INVALID_ARGUMENT, "it must be one of %s, not %s",
                   parameter_shown(literals).text, parameter_shown(value).text);
}

json_t *parameter_convert(const json_t *value, enum parameter_type type)
{
    if (has_type(value, type))
        return json_incref((json_t *)value);
    json_t *converted = NULL;
    if (type == PARAMETER_STRING) {
        struct buf text = BUF_WITH_LIMIT(PARAMETER_MAX_BYTES);
        value_add_text(&text, value);
        converted = text.failed ? NULL : json_of_slice(buf_slice(&text));
        buf_fini(&text);
    } else if (json_is_real(value)) {
        converted = parameter_of_number(json_real_value(value));
    } else if (json_is_string(value)) {
        struct slice text = json_slice(value);
        converted = slice_is_word(text, "true")    ? json_true()
                    : slice_is_word(text, "false") ? json_false()
                                                   : parameter_parse(text);
    }
    if (has_type(converted, type))
        return converted;
    json_decref(converted);
    return NULL;
}

json_t *parameter_conform(const json_t *value, const json_t *definition, struct err *err)
{
    enum parameter_type type;
    if (!parameter_type_of(definition, &type, err))
        return NULL;
    json_t *converted = parameter_convert(value, type);
    if (parameter_check(converted ? converted : value, definition, err))
        return converted;
    json_decref(converted);
    return NULL;
}

json_t *parameter_parse(struct slice text)
{
    struct err ignored;
    json_t *read = value_parse_json(text, &ignored), *value = read ? value_tidy(read) : NULL;
    json_decref(read);
    return value;
}

json_t *parameter_of_number(double number)
{
    return number == trunc(number) && fabs(number) < LARGEST_EXACT
               ? json_integer((json_int_t)number)
               : json_real(number);
}

json_t *parameter_of_legacy(const json_t *wrapper)
{
    json_t *whole = json_object_get(wrapper, "intValue");
    json_t *real = json_object_get(wrapper, "doubleValue");
    return whole ? parameter_convert(whole, PARAMETER_INTEGER)
                 : json_incref(real ? real : json_object_get(wrapper, "stringValue"));
}

json_t *parameter_member(const json_t *object, struct slice key)
{
    if (memchr(key.data, '\0', key.size))
        return NULL;
    char *name = NEW_ARRAY(char, key.size + 1);
    memcpy(name, key.data, key.size);
    json_t *member = json_object_get(object, name);
    free(name);
    return member;
}

struct shown parameter_shown(const json_t *value)
{
    struct buf text = BUF_WITH_LIMIT(PARAMETER_MAX_BYTES);
    value_add_json(&text, value ? value : json_null());
    struct shown shown = text_shown(buf_slice(&text));
    buf_fini(&text);
    return shown;
}
