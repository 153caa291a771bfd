#include "platform/control/kfp/parameter.h"

#include <math.h>

#include "platform/control/kfp/step/value.h"

#define LARGEST_EXACT 9007199254740992.0 /* 2^53 */

bool parameter_check_type(const json_t *definition, struct err *err)
{
    static const char *const types[] = {"",       "NUMBER_DOUBLE",     "NUMBER_INTEGER",
                                        "STRING", "BOOLEAN",           "LIST",
                                        "STRUCT", "TASK_FINAL_STATUS", "TASK_CONFIG"};
    const char *type = value_type_of(definition);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type, types[i]) == 0)
            return true;
    return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a parameter's type",
                   text_shown(slice_of(type)).text);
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

static json_t *as_text(const json_t *value)
{
    struct buf text = BUF_WITH_LIMIT(PARAMETER_MAX_BYTES);
    value_add_text(&text, value);
    json_t *string = text.failed ? NULL : json_of_slice(buf_slice(&text));
    buf_fini(&text);
    return string;
}

json_t *parameter_convert(const json_t *value, const char *type)
{
    struct err ignored;
    json_t *converted = value ? value_conform(value, type, &ignored) : NULL;
    if (converted || !value)
        return converted;
    if (json_is_string(value))
        return value_parse(json_slice(value), type, &ignored);
    return strcmp(type, "STRING") == 0 ? as_text(value) : NULL;
}

static bool is_among(const json_t *value, const json_t *literals)
{
    json_t *plain = value_tidy(value);
    bool is_there = false;
    for (size_t i = 0; !is_there && i < json_array_size(literals); i++)
        is_there = json_equal(plain, json_array_get(literals, i));
    json_decref(plain);
    return is_there;
}

json_t *parameter_accept(const json_t *value, const json_t *definition, struct err *err)
{
    const json_t *literals = json_object_get(definition, "literals");
    if (json_array_size(literals) == 0 || is_among(value, literals))
        return value_conform(value, value_type_of(definition), err);
    err_format(err, ERR_INVALID_ARGUMENT, "it must be one of %s, and is %s",
               parameter_shown(literals).text, parameter_shown(value).text);
    return NULL;
}

json_t *parameter_adapt(const json_t *value, const json_t *definition, struct err *err)
{
    json_t *converted = parameter_convert(value, value_type_of(definition));
    json_t *accepted = parameter_accept(converted ? converted : value, definition, err);
    json_decref(converted);
    return accepted;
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
    return whole ? parameter_convert(whole, "NUMBER_INTEGER")
                 : json_incref(real ? real : json_object_get(wrapper, "stringValue"));
}

struct shown parameter_shown(const json_t *value)
{
    struct buf text = BUF_WITH_LIMIT(PARAMETER_MAX_BYTES);
    value_add_json(&text, value ? value : json_null());
    struct shown shown = text_shown(buf_slice(&text));
    buf_fini(&text);
    return shown;
}
