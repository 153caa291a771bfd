#include "support/json_oracle.h"

#include "base/json.h"
#include "base/json_scan.h"

#define JANSSON_FLAGS (JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL)

static json_t *read_value(struct json_scan *s);

static json_t *read_array(struct json_scan *s)
{
    json_t *array = json_array();
    json_scan_enter(s);
    for (size_t i = 0; json_scan_element(s, i); i++)
        json_array_append_new(array, read_value(s));
    return array;
}

static json_t *read_object(struct json_scan *s)
{
    json_t *object = json_object();
    struct slice key;
    json_scan_enter(s);
    for (size_t i = 0; json_scan_member(s, i, &key); i++) {
        json_t *name = json_stringn_nocheck(key.data, key.size); /* the value may overwrite it */
        json_object_set_new_nocheck(object, json_string_value(name), read_value(s));
        json_decref(name);
    }
    return object;
}

static json_t *read_value(struct json_scan *s)
{
    char c = json_scan_peek(s);
    if (c == '[' || c == '{')
        return c == '[' ? read_array(s) : read_object(s);
    struct json_scalar value;
    if (!json_scan_scalar(s, &value) || value.kind == SCALAR_NULL)
        return json_null();
    if (value.kind == SCALAR_STRING)
        return json_stringn_nocheck(value.text.data, value.text.size);
    return value.kind == SCALAR_NUMBER ? json_real(value.number) : json_boolean(value.number != 0);
}

static const char *compare(const struct json_scan *s, const json_t *ours, struct slice text)
{
    /* jansson overlooks a NUL after a number or a word. */
    if (memchr(text.data, '\0', text.size))
        return s->problem ? NULL : "the scanner accepts a NUL";

    json_error_t error;
    json_t *theirs = json_loadb(text.data, text.size, JANSSON_FLAGS, &error);
    const char *difference = NULL;
    if (theirs && s->problem)
        difference = s->depth == JSON_SCAN_MAX_DEPTH ? NULL : s->problem;
    else if (theirs && !json_equal(ours, theirs))
        difference = "the values differ";
    else if (!theirs && !s->problem && json_error_code(&error) != json_error_null_byte_in_key)
        difference = "only jansson refuses it";
    json_decref(theirs);
    return difference;
}

const char *json_oracle_disagreement(struct slice text)
{
    struct buf strings = BUF_WITH_LIMIT(text.size);
    struct json_scan reader = json_scan_start(text, &strings), skipper = reader;
    json_t *ours = read_value(&reader);
    json_scan_finish(&reader);
    json_scan_skip(&skipper);
    json_scan_finish(&skipper);

    const char *difference = reader.problem != skipper.problem || reader.at != skipper.at
                                 ? "skipping differs from reading"
                                 : compare(&reader, ours, text);
    json_decref(ours);
    buf_fini(&strings);
    return difference;
}
