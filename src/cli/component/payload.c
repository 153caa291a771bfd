#include "cli/component/payload.h"

#include "base/text.h"

#define MAX_PAYLOAD_BYTES (16 * MIB)
#define QUOTED_BYTES 60 /* of what comes before a mistake */

static bool is_empty(const json_t *value)
{
    return !json_is_true(value) && json_number_value(value) == 0 && !json_string_length(value) &&
           !json_array_size(value) && !json_object_size(value);
}

/* A list keeps its scalars, as an argument may well be "" or 0. */
void payload_prune(json_t *value)
{
    for (size_t i = json_array_size(value); i-- > 0;) {
        json_t *item = json_array_get(value, i);
        payload_prune(item);
        if ((json_is_object(item) || json_is_array(item) || json_is_null(item)) && is_empty(item))
            json_array_remove(value, i);
    }
    const char *key;
    json_t *member;
    void *next;
    json_object_foreach_safe(value, next, key, member)
    {
        payload_prune(member);
        if (is_empty(member))
            json_object_del(value, key);
    }
}

static void make_strict(struct buf *out, struct slice text)
{
    bool is_in_string = false, is_escaped = false, awaits_value = false;
    for (const char *c = text.data; c < text.data + text.size; c++) {
        if (awaits_value && (*c == ',' || *c == '}'))
            buf_add(out, SLICE("null"));
        awaits_value = !is_in_string && (*c == ':' || (awaits_value && *c == ' '));
        if (is_in_string && (unsigned char)*c < ' ')
            buf_printf(out, "\\u%04x", *c);
        else
            buf_add_char(out, *c);
        is_in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
    }
}

static json_t *parse_object(struct slice text, struct err *err)
{
    json_error_t error = {0};
    json_t *payload = json_loadb(text.data, text.size, 0, &error);
    if (json_is_object(payload))
        return payload;
    json_decref(payload);
    size_t end = MIN((size_t)error.position, text.size), size = MIN(end, QUOTED_BYTES);
    err_format(err, ERR_INVALID_ARGUMENT,
               "the component's parameters do not make a JSON object, at `%s`; it pastes them in "
               "as they are, so write a quote as \\\" and a backslash as \\\\",
               text_shown((struct slice){text.data + end - size, size}).text);
    return NULL;
}

json_t *payload_parse(struct slice text, struct err *err)
{
    struct buf strict = BUF_WITH_LIMIT(MAX_PAYLOAD_BYTES);
    make_strict(&strict, text);
    json_t *payload =
        buf_check(&strict, "the payload", err) ? parse_object(buf_slice(&strict), err) : NULL;
    buf_fini(&strict);
    payload_prune(payload);
    return payload;
}
