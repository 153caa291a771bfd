#include "platform/control/kfp/step/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"

#define BOM SLICE("\xef\xbb\xbf")

const char *value_type_of(const json_t *definition)
{
    const char *old = json_get_string(definition, "type"); /* before the IR's version 2.1 */
    if (json_object_get(definition, "parameterType"))
        return json_get_string(definition, "parameterType");
    return strcmp(old, "INT") == 0      ? "NUMBER_INTEGER"
           : strcmp(old, "DOUBLE") == 0 ? "NUMBER_DOUBLE"
                                        : old;
}

static bool is_whole_below(const json_t *value, double bound)
{
    double number = json_real_value(value);
    return json_is_real(value) && number == floor(number) && fabs(number) < bound;
}

json_t *value_tidy(const json_t *value)
{
    if (is_whole_below(value, 0x1p53))
        return json_integer((json_int_t)json_real_value(value));
    json_t *copy = json_copy((json_t *)value), *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(copy, i, value_tidy(json_array_get(value, i)));
    const char *key;
    json_object_foreach((json_t *)value, key, member)
        json_object_set_new(copy, key, value_tidy(member));
    return copy;
}

static json_t *refuse(const json_t *value, const char *wanted, struct err *err)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    err_format(err, ERR_INVALID_ARGUMENT, "it must be %s, and is %s", wanted,
               text_shown(slice_of(text ? text : "")).text);
    free(text);
    return NULL;
}

json_t *value_conform(const json_t *value, const char *type, struct err *err)
{
    static const struct {
        const char *type, *wanted;
        json_type one, other;
    } plain[] = {
        {"STRING", "a string", JSON_STRING, JSON_STRING},
        {"BOOLEAN", "true or false", JSON_TRUE, JSON_FALSE},
        {"LIST", "a list", JSON_ARRAY, JSON_ARRAY},
        {"STRUCT", "a dictionary", JSON_OBJECT, JSON_OBJECT},
    };
    if (strcmp(type, "NUMBER_DOUBLE") == 0)
        return json_is_number(value) ? json_real(json_number_value(value))
                                     : refuse(value, "a finite number", err);
    if (strcmp(type, "NUMBER_INTEGER") == 0 && !json_is_integer(value))
        return is_whole_below(value, 0x1p63) ? json_integer((json_int_t)json_real_value(value))
                                             : refuse(value, "an integer of up to 64 bits", err);
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (strcmp(type, plain[i].type) == 0 && json_typeof(value) != plain[i].one &&
            json_typeof(value) != plain[i].other)
            return refuse(value, plain[i].wanted, err);
    return json_is_real(value) ? json_incref((json_t *)value) : value_tidy(value);
}

static void add_real(struct buf *out, double number)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buf_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void add_members(struct buf *out, const json_t *object)
{
    const char *key, *comma = "";
    json_t *member;
    buf_add_char(out, '{');
    json_object_foreach((json_t *)object, key, member) {
        buf_add(out, slice_of(comma));
        json_add_quoted(out, slice_of(key));
        buf_add_char(out, ':');
        value_add_json(out, member);
        comma = ",";
    }
    buf_add_char(out, '}');
}

static void add_items(struct buf *out, const json_t *array)
{
    buf_add_char(out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        buf_add(out, slice_of(i ? "," : ""));
        value_add_json(out, json_array_get(array, i));
    }
    buf_add_char(out, ']');
}

void value_add_json(struct buf *out, const json_t *value)
{
    if (json_is_object(value))
        add_members(out, value);
    else if (json_is_array(value))
        add_items(out, value);
    else if (json_is_string(value))
        json_add_quoted(out, json_slice(value));
    else if (json_is_integer(value))
        buf_printf(out, "%" PRId64, (int64_t)json_integer_value(value));
    else if (json_is_real(value))
        add_real(out, json_real_value(value));
    else if (json_is_boolean(value))
        buf_add(out, json_is_true(value) ? SLICE("true") : SLICE("false"));
    else
        buf_add(out, SLICE("null"));
}

void value_add_text(struct buf *out, const json_t *value)
{
    if (json_is_string(value))
        buf_add(out, json_slice(value));
    else
        value_add_json(out, value);
}

static const char *bare_word_at(struct slice text)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (slice_starts_with(text, slice_of(words[i])))
            return words[i];
    return NULL;
}

/* Returns how deeply the text nests. */
static int quote_bare_words(struct slice text, struct buf *out)
{
    int depth = 0, deepest = 0;
    for (bool in_string = false; text.size;) {
        char c = text.data[0];
        const char *word = in_string ? NULL : bare_word_at(text);
        size_t size = word ? strlen(word) : c == '\\' ? MIN(text.size, 2) : 1;
        if (word)
            json_add_quoted(out, slice_of(word));
        else
            buf_add(out, (struct slice){text.data, size});
        in_string ^= c == '"';
        depth += in_string ? 0 : (c == '[' || c == '{') - (c == ']' || c == '}');
        deepest = MAX(deepest, depth);
        text = slice_from(text, size);
    }
    return deepest;
}

json_t *value_parse_json(struct slice text, struct err *err)
{
    slice_take_prefix(&text, BOM);
    struct buf strict = BUF_WITH_LIMIT(2 * text.size + 1);
    json_error_t why;
    json_t *value = NULL;
    if (quote_bare_words(text, &strict) > VALUE_MAX_DEPTH)
        err_format(err, ERR_INVALID_ARGUMENT, "it nests more than %d deep", VALUE_MAX_DEPTH);
    else if (!(value = json_loadb(buf_slice(&strict).data, strict.size, JSON_DECODE_ANY, &why)))
        err_format(err, ERR_INVALID_ARGUMENT, "it is not JSON, at line %d and column %d: %s",
                   why.line, why.column, text_shown(slice_of(why.text)).text);
    buf_fini(&strict);
    return value;
}

json_t *value_parse(struct slice text, const char *type, struct err *err)
{
    if (strcmp(type, "STRING") == 0) {
        if (text_utf8_prefix(text) == text.size && !memchr(text.data, 0, text.size))
            return json_of_slice(text);
        err_format(err, ERR_INVALID_ARGUMENT,
                   "it is not UTF-8 text; an artifact can hold other bytes");
        return NULL;
    }
    slice_take_prefix(&text, BOM);
    text = slice_trim(text);
    bool is_word = slice_is_word(text, "true") || slice_is_word(text, "false");
    json_t *value =
        is_word ? json_boolean(slice_is_word(text, "true")) : value_parse_json(text, err);
    double number;
    if (!value && strcmp(type, "NUMBER_DOUBLE") == 0 && number_parse(text, &number))
        value = json_real(number); /* such as bc's .5 */
    if (!value && strcmp(type, "LIST") != 0 && strcmp(type, "STRUCT") != 0)
        value = json_of_slice(text); /* so that the refusal shows it */
    json_t *conformed = value ? value_conform(value, type, err) : NULL;
    json_decref(value);
    return conformed;
}
