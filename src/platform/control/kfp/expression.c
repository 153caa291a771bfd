/* It evaluates as it parses. What is not known, because the text is only being checked or because
 * `&&` or `||` has been decided already, is one special value that every operation passes on. */
#include "platform/control/kfp/expression.h"

#include <ctype.h>
#include <math.h>

#include "base/number.h"
#include "base/text.h"
#include "platform/control/kfp/operators.h"
#include "platform/control/kfp/parameter.h"

struct reader {
    const char *start, *p, *end;
    json_t *scope, *unknown;
    bool is_decided;
    int depth;
    struct err *err;
};

static json_t *read_any(struct reader *r);

static json_t *expected(struct reader *r, const char *what)
{
    err_format(r->err, ERR_INVALID_ARGUMENT, "expected %s", what);
    return NULL;
}

static void skip_space(struct reader *r)
{
    r->p += strspn(r->p, " \t\r\n");
}

static bool take(struct reader *r, const char *token)
{
    skip_space(r);
    bool is_there = slice_starts_with(slice_between(r->p, r->end), slice_of(token));
    r->p += is_there ? strlen(token) : 0;
    return is_there;
}

static struct slice take_word(struct reader *r)
{
    skip_space(r);
    const char *start = r->p;
    while (isalnum((unsigned char)*r->p) || *r->p == '_')
        r->p++;
    return slice_between(start, r->p);
}

static bool is_known(const struct reader *r, const json_t *value)
{
    return value != r->unknown && !r->is_decided;
}

/* These two take their operands, which may be NULL after a failure. */
static json_t *apply_unary(struct reader *r, unary_operator *apply, json_t *a)
{
    json_t *result = !a ? NULL : is_known(r, a) ? apply(a, r->err) : json_incref(r->unknown);
    json_decref(a);
    return result;
}

static json_t *apply_binary(struct reader *r, binary_operator *apply, json_t *a, json_t *b)
{
    json_t *result = !a || !b                           ? NULL
                     : is_known(r, a) && is_known(r, b) ? apply(a, b, r->err)
                                                        : json_incref(r->unknown);
    json_decref(a);
    json_decref(b);
    return result;
}

static bool read_escape(struct reader *r, struct buf *out)
{
    static const char letters[] = "abfnrtv\\'\"`?/", meanings[] = "\a\b\f\n\r\t\v\\'\"`?/";
    const char *letter = *r->p ? strchr(letters, *r->p) : NULL;
    if (letter) {
        buf_add_char(out, meanings[letter - letters]);
        r->p++;
        return true;
    }
    char digits[5] = {0};
    if (*r->p != 'u' || strspn(r->p + 1, "0123456789abcdefABCDEF") < 4)
        return false;
    memcpy(digits, r->p + 1, 4);
    text_add_code_point(out, (int)strtol(digits, NULL, 16));
    r->p += 5;
    return true;
}

static json_t *read_string(struct reader *r)
{
    struct buf text = BUF_WITH_LIMIT(2 * EXPRESSION_MAX_BYTES);
    char quote = *r->p++;
    bool ok = true;
    while (ok && *r->p && *r->p != quote) {
        char c = *r->p++;
        if (c == '\\')
            ok = read_escape(r, &text);
        else
            buf_add_char(&text, c);
    }
    json_t *string = !ok      ? expected(r, "an escape such as \\n or \\u00e9")
                     : !*r->p ? expected(r, "a closing quote")
                              : json_of_slice(buf_slice(&text));
    r->p += string != NULL;
    buf_fini(&text);
    return string;
}

static json_t *read_number(struct reader *r)
{
    double value;
    const char *end = number_scan(r->p, r->end, &value);
    if (!end || !isfinite(value))
        return expected(r, "a finite number");
    r->p = end;
    return parameter_of_number(value);
}

static json_t *read_enclosed(struct reader *r, const char *closer)
{
    json_t *value = read_any(r);
    if (!value || take(r, closer))
        return value;
    json_decref(value);
    return expected(r, closer);
}

static json_t *read_named(struct reader *r)
{
    struct slice word = take_word(r);
    if (word.size == 0)
        return expected(r, "a value");
    unary_operator *function = operator_function(word);
    if (function)
        return take(r, "(") ? apply_unary(r, function, read_enclosed(r, ")")) : expected(r, "(");
    json_t *value = slice_equal(word, SLICE("true"))    ? json_true()
                    : slice_equal(word, SLICE("false")) ? json_false()
                    : slice_equal(word, SLICE("null"))
                        ? json_null()
                        : json_object_getn(r->scope, word.data, word.size);
    if (!value) {
        r->p = word.data;
        err_format(r->err, ERR_INVALID_ARGUMENT, "\"%s\" is not known", text_shown(word).text);
    }
    return json_incref(value);
}

static json_t *read_field_name(struct reader *r)
{
    struct slice word = take_word(r);
    return word.size ? json_of_slice(word) : expected(r, "a field's name");
}

static json_t *read_member(struct reader *r)
{
    json_t *value = take(r, "(")                    ? read_enclosed(r, ")")
                    : *r->p == '\'' || *r->p == '"' ? read_string(r)
                    : isdigit((unsigned char)*r->p) ? read_number(r)
                                                    : read_named(r);
    while (value) {
        if (take(r, "."))
            value = apply_binary(r, operator_field, value, read_field_name(r));
        else if (take(r, "["))
            value = apply_binary(r, operator_index, value, read_enclosed(r, "]"));
        else
            break;
    }
    return value;
}

/* All recursion passes through here. */
static json_t *read_unary(struct reader *r)
{
    if (r->depth == EXPRESSION_MAX_DEPTH) {
        err_format(r->err, ERR_INVALID_ARGUMENT, "it nests more than %d deep", r->depth);
        return NULL;
    }
    r->depth++;
    json_t *value = take(r, "!")   ? apply_unary(r, operator_not, read_unary(r))
                    : take(r, "-") ? apply_unary(r, operator_negate, read_unary(r))
                                   : read_member(r);
    r->depth--;
    return value;
}

static json_t *read_comparison(struct reader *r)
{
    json_t *left = read_unary(r);
    for (const struct comparison *c = operator_comparisons; left && c->token; c++)
        if (take(r, c->token))
            return apply_binary(r, c->apply, left, read_unary(r));
    return left;
}

/* Operands joined by `token`, of which the first that is `decisive` is the result. */
static json_t *read_chain(struct reader *r, const char *token, const json_t *decisive,
                          json_t *(*read_operand)(struct reader *))
{
    const bool was_decided = r->is_decided;
    json_t *result = read_operand(r);
    while (result && take(r, token)) {
        if (result != decisive && !(result = apply_unary(r, operator_truth, result)))
            break;
        r->is_decided |= result == decisive;
        json_t *next = apply_unary(r, operator_truth, read_operand(r));
        bool stands = next && (result == decisive || result == r->unknown);
        json_decref(stands ? next : result);
        result = stands ? result : next;
    }
    r->is_decided = was_decided;
    return result;
}

static json_t *read_all(struct reader *r)
{
    return read_chain(r, "&&", json_false(), read_comparison);
}

static json_t *read_any(struct reader *r)
{
    return read_chain(r, "||", json_true(), read_all);
}

/* Takes `scope`. `unknown` may be NULL if the scope does not hold it. */
static json_t *evaluate(const char *text, json_t *scope, json_t *unknown, struct err *err)
{
    size_t size = strlen(text);
    struct reader r = {text, text, text + size, scope, .err = err};
    r.unknown = unknown ? json_incref(unknown) : json_object();
    json_t *value = size <= EXPRESSION_MAX_BYTES ? read_any(&r) : expected(&r, "64 KiB at most");
    skip_space(&r);
    if (value && *r.p) {
        json_decref(value);
        value = expected(&r, "a comparison, && or ||");
    }
    if (!value)
        err_prefix(err, "at column %td of `%s`", r.p - r.start + 1,
                   text_shown(slice_of(text)).text);
    json_decref(r.unknown);
    json_decref(scope);
    return value;
}

static bool test(const char *text, const json_t *parameters, json_t *unknown, bool *holds,
                 struct err *err)
{
    json_t *scope =
        json_pack("{s{sO sO}}", "inputs", "parameter_values", parameters, "parameters", parameters);
    json_t *value = evaluate(text, scope, unknown, err);
    bool ok = value && (value == unknown || json_is_boolean(value) ||
                        err_set(err, ERR_INVALID_ARGUMENT, "`%s` is neither true nor false",
                                text_shown(slice_of(text)).text));
    *holds = json_is_true(value);
    json_decref(value);
    return ok;
}

bool expression_test(const char *text, const json_t *parameters, bool *holds, struct err *err)
{
    return test(text, parameters, NULL, holds, err);
}

bool expression_check_test(const char *text, const json_t *names, struct err *err)
{
    json_t *unknown = json_object(), *parameters = json_object(), *ignored;
    const char *name;
    json_object_foreach((json_t *)names, name, ignored)
        json_object_set(parameters, name, unknown);
    bool holds, ok = test(text, parameters, unknown, &holds, err);
    json_decref(parameters);
    json_decref(unknown);
    return ok;
}

static json_t *selector_scope(const json_t *value)
{
    return json_pack("{sO sO}", "string_value", value, "struct_value", value);
}

json_t *expression_select(const char *text, const json_t *value, struct err *err)
{
    return evaluate(text, selector_scope(value), NULL, err);
}

bool expression_check_select(const char *text, struct err *err)
{
    json_t *unknown = json_object();
    json_t *value = evaluate(text, selector_scope(unknown), unknown, err);
    bool ok = value != NULL;
    json_decref(value);
    json_decref(unknown);
    return ok;
}
