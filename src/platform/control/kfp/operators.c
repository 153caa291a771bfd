#include "platform/control/kfp/operators.h"

#include <math.h>

#include "base/text.h"
#include "platform/control/kfp/parameter.h"

static json_t *refuse(const json_t *value, const char *complaint, struct err *err)
{
    err_format(err, ERR_INVALID_ARGUMENT, "%s %s", parameter_shown(value).text, complaint);
    return NULL;
}

json_t *operator_truth(json_t *a, struct err *err)
{
    return json_is_boolean(a) ? a : refuse(a, "is neither true nor false", err);
}

json_t *operator_not(json_t *a, struct err *err)
{
    return operator_truth(a, err) ? json_boolean(json_is_false(a)) : NULL;
}

static json_t *to_double(json_t *a, struct err *err)
{
    json_t *number = parameter_convert(a, "NUMBER_DOUBLE");
    return number ? number : refuse(a, "is not a finite number", err);
}

static json_t *map_number(json_t *a, double (*map)(double), struct err *err)
{
    json_t *number = to_double(a, err);
    json_t *result = number ? parameter_of_number(map(json_number_value(number))) : NULL;
    json_decref(number);
    return result;
}

static double negative(double x)
{
    return -x;
}

json_t *operator_negate(json_t *a, struct err *err)
{
    return map_number(a, negative, err);
}

static json_t *to_int(json_t *a, struct err *err)
{
    return map_number(a, trunc, err);
}

static json_t *to_string(json_t *a, struct err *err)
{
    return parameter_convert(a, "STRING");
}

static json_t *size_of(json_t *a, struct err *err)
{
    if (!json_is_string(a) && !json_is_array(a) && !json_is_object(a))
        return refuse(a, "has no size", err);
    size_t size = json_array_size(a) + json_object_size(a);
    struct slice text = json_slice(a);
    for (size_t i = 0; i < text.size; i++)
        size += ((unsigned char)text.data[i] & 0xc0) != 0x80;
    return json_of_count(size);
}

/* A loop's item is a value already, where Google's engine keeps it as text. */
static json_t *parse_json(json_t *a, struct err *err)
{
    json_t *value = json_is_string(a) ? parameter_parse(json_slice(a)) : json_incref(a);
    return value ? value : refuse(a, "is not JSON", err);
}

unary_operator *operator_function(struct slice name)
{
    static const struct {
        const char *name;
        unary_operator *apply;
    } functions[] = {{"int", to_int},
                     {"double", to_double},
                     {"string", to_string},
                     {"size", size_of},
                     {"parseJson", parse_json}};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (slice_equal(name, slice_of(functions[i].name)))
            return functions[i].apply;
    return NULL;
}

json_t *operator_index(json_t *a, json_t *b, struct err *err)
{
    json_t *part = json_is_string(b)
                       ? json_object_getn(a, json_string_value(b), json_string_length(b))
                   : json_is_integer(b) ? json_array_get(a, (size_t)json_integer_value(b))
                                        : NULL;
    if (!part)
        err_format(err, ERR_INVALID_ARGUMENT, "there is no %s %s",
                   json_is_string(b) ? "member" : "element", parameter_shown(b).text);
    return json_incref(part);
}

/* Schema 2.0.0 wraps each parameter in a message with one of these fields. */
json_t *operator_field(json_t *a, json_t *b, struct err *err)
{
    const char *name = json_string_value(b);
    bool is_wrapper = strcmp(name, "string_value") == 0 || strcmp(name, "int_value") == 0 ||
                      strcmp(name, "double_value") == 0;
    return is_wrapper && !json_is_object(a) ? json_incref(a) : operator_index(a, b, err);
}

/* The order of two values is -1, 0 or 1, or one of these. */
enum { UNORDERED_EQUAL = 2, UNORDERED_UNEQUAL };

static int order_of_alike(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b)) {
        double x = json_number_value(a), y = json_number_value(b);
        return (x > y) - (x < y);
    }
    if (json_is_boolean(a) && json_is_boolean(b))
        return json_is_true(a) - json_is_true(b);
    if (!json_is_string(a) || !json_is_string(b))
        return json_equal(a, b) ? UNORDERED_EQUAL : UNORDERED_UNEQUAL;
    struct slice x = json_slice(a), y = json_slice(b);
    int order = memcmp(x.data, y.data, MIN(x.size, y.size));
    return order ? (order > 0) - (order < 0) : (x.size > y.size) - (x.size < y.size);
}

static json_t *like(const json_t *value, const json_t *other)
{
    json_t *converted = json_is_number(other)    ? parameter_convert(value, "NUMBER_DOUBLE")
                        : json_is_boolean(other) ? parameter_convert(value, "BOOLEAN")
                                                 : NULL;
    return converted ? converted : json_incref((json_t *)value);
}

static int order_of(const json_t *a, const json_t *b)
{
    json_t *x = like(a, b), *y = like(b, a);
    int order = order_of_alike(x, y);
    json_decref(x);
    json_decref(y);
    return order;
}

static json_t *equal(json_t *a, json_t *b, struct err *err)
{
    int order = order_of(a, b);
    return json_boolean(order == 0 || order == UNORDERED_EQUAL);
}

static json_t *unequal(json_t *a, json_t *b, struct err *err)
{
    return operator_not(equal(a, b, err), err);
}

static json_t *order_is_within(const json_t *a, const json_t *b, int low, int high, struct err *err)
{
    int order = order_of(a, b);
    if (order < UNORDERED_EQUAL)
        return json_boolean(order >= low && order <= high);
    err_format(err, ERR_INVALID_ARGUMENT, "%s and %s have no order", parameter_shown(a).text,
               parameter_shown(b).text);
    return NULL;
}

static json_t *less(json_t *a, json_t *b, struct err *err)
{
    return order_is_within(a, b, -1, -1, err);
}

static json_t *at_most(json_t *a, json_t *b, struct err *err)
{
    return order_is_within(a, b, -1, 0, err);
}

static json_t *at_least(json_t *a, json_t *b, struct err *err)
{
    return order_is_within(a, b, 0, 1, err);
}

static json_t *greater(json_t *a, json_t *b, struct err *err)
{
    return order_is_within(a, b, 1, 1, err);
}

const struct comparison operator_comparisons[] = {
    {"==", equal}, {"!=", unequal}, {"<=", at_most}, {">=", at_least},
    {"<", less},   {">", greater},  {NULL},
};
