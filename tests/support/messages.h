/* messages.h: messages in cmocka tests, written as JSON with single quotes. */
#pragma once
#include "base/mem.h"
#include "platform/schema/schema.h"
#include "support/test.h"

/* A name with a capital first is one of Vertex AI's. */
static inline const struct message_type *type_named(const char *name)
{
    struct buf full = BUF_WITH_LIMIT(KIB);
    buf_printf(&full, "%s%s", name[0] <= 'Z' ? "google.cloud.aiplatform.v1." : "", name);
    const struct message_type *type = message_type_find(buf_slice(&full));
    buf_fini(&full);
    require(type);
    return type;
}

static inline char *with_double_quotes(const char *text) /* a new string */
{
    char *copy = mem_copy_string(text);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static inline json_t *json_quoted(const char *text)
{
    char *copy = with_double_quotes(text);
    json_t *json = json_loads(copy, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    free(copy);
    if (!json)
        fail_with("not JSON: %s", text);
    return json;
}

/* Takes `actual`, which is NULL if `err` says why. */
static inline void check_json(json_t *actual, const char *expected, const struct err *err)
{
    if (!actual)
        fail_with("%s, in place of %s", err->message, expected);
    json_t *wanted = json_quoted(expected);
    if (!json_equal(actual, wanted))
        fail_with("%s is not %s", json_dumps(actual, JSON_ENCODE_ANY), expected);
    json_decref(wanted);
    json_decref(actual);
}

/* For a call that returns a new value, or else fills a variable named `err`. */
#define assert_gives(call, expected) check_json(call, expected, &err)
#define assert_invalid(call, words) assert_fails(call, ERR_INVALID_ARGUMENT, words)
