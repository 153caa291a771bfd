/* backquoted.h: JSON in a C string, written with ` for ". */
#pragma once
#include "base/json.h"
#include "support/test.h"

static inline json_t *backquoted(const char *text)
{
    char *copy = strdup(text);
    require(copy);
    for (char *c = copy; (c = strchr(c, '`'));)
        *c = '"';
    json_error_t why;
    json_t *value = json_loads(copy, JSON_DECODE_ANY, &why);
    free(copy);
    if (!value)
        fail_with("%s: %s", why.text, text);
    return value;
}

static inline void assert_json_is(const json_t *actual, const char *expected_text)
{
    json_t *expected = backquoted(expected_text);
    if (!json_equal(actual, expected))
        fail_with("%s is not %s", json_dumps(actual, JSON_ENCODE_ANY), expected_text);
    json_decref(expected);
}
