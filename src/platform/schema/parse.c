/* JSON text to a tree. Unlike jansson's own parser this keeps to an allowance, and takes whole
 * numbers too large for 64 bits, which is how some clients write a large double. */
#include <errno.h>
#include <stdlib.h>

#include "base/json_scan.h"
#include "base/mem.h"
#include "platform/schema/allowance.h"

struct parser {
    struct json_scan scan;
    struct allowance allowance;
    bool is_spent;
    struct err *err;
};

static json_t *parse_value(struct parser *p);

static json_t *number_of(const struct json_scalar *number)
{
    char digits[24] = "", *end;
    if (number->text.size >= sizeof digits || slice_equal(number->text, SLICE("-0")))
        return json_real(number->number);
    memcpy(digits, number->text.data, number->text.size);
    errno = 0;
    long long whole = strtoll(digits, &end, 10);
    return errno == 0 && *end == '\0' ? json_integer(whole) : json_real(number->number);
}

static json_t *parse_scalar(struct parser *p)
{
    struct json_scalar scalar;
    if (!json_scan_scalar(&p->scan, &scalar))
        return NULL;
    if (scalar.kind == SCALAR_NUMBER)
        return number_of(&scalar);
    if (scalar.kind == SCALAR_STRING)
        return json_of_slice(scalar.text);
    return scalar.kind == SCALAR_NULL ? json_null() : json_boolean(scalar.text.data[0] == 't');
}

/* Parses the next value into `container`: under `key`, or at the end if that is NULL. */
static void parse_into(struct parser *p, json_t *container, const char *key)
{
    json_t *value = parse_value(p);
    if (!value)
        return;
    if (!allowance_spend(&p->allowance, allowance_cost(key, value), p->err))
        p->is_spent = !json_scan_fail(&p->scan, "");
    if (key)
        json_object_set_new(container, key, value);
    else
        json_array_append_new(container, value);
}

static json_t *parse_object(struct parser *p)
{
    json_t *object = json_object();
    struct slice name;
    for (size_t i = 0; json_scan_member(&p->scan, i, &name); i++) {
        char *key = memcpy(NEW_ARRAY(char, name.size + 1), name.data, name.size);
        if (strlen(key) < name.size)
            json_scan_fail(&p->scan, "a key holds a NUL character");
        else if (json_object_get(object, key))
            json_scan_fail(&p->scan, "a key is repeated");
        else
            parse_into(p, object, key);
        free(key);
    }
    return object;
}

static json_t *parse_value(struct parser *p)
{
    char opening = json_scan_peek(&p->scan);
    if (opening != '{' && opening != '[')
        return parse_scalar(p);
    if (!json_scan_enter(&p->scan))
        return NULL;
    if (opening == '{')
        return parse_object(p);
    json_t *array = json_array();
    for (size_t i = 0; json_scan_element(&p->scan, i); i++)
        parse_into(p, array, NULL);
    return array;
}

json_t *codec_parse_json(struct slice text, struct err *err)
{
    struct buf strings = BUF_WITH_LIMIT(text.size);
    struct parser p = {json_scan_start(text, &strings), allowance_for(text), .err = err};
    json_t *value = parse_value(&p);
    bool ok = json_scan_finish(&p.scan);
    buf_fini(&strings);
    if (ok)
        return value;
    if (!p.is_spent)
        err_format(err, ERR_INVALID_ARGUMENT, "the JSON is not valid at byte %zu: %s",
                   (size_t)(p.scan.at - p.scan.begin), p.scan.problem);
    json_decref(value);
    return NULL;
}
