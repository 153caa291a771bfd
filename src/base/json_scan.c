#include "base/json_scan.h"

#include <math.h>

#include "base/number.h"
#include "base/text.h"

struct json_scan json_scan_start(struct slice text, struct buf *strings)
{
    return (struct json_scan){
        .begin = text.data, .at = text.data, .end = text.data + text.size, .strings = strings};
}

static bool fail_cut_short(struct json_scan *s)
{
    if (!s->problem) {
        s->problem = "the text ends in the middle of a value";
        s->cut_short = true;
    }
    return false;
}

bool json_scan_fail(struct json_scan *s, const char *problem)
{
    if (s->at == s->end)
        return fail_cut_short(s);
    if (!s->problem)
        s->problem = problem;
    return false;
}

bool json_scan_enter(struct json_scan *s)
{
    if (s->depth == JSON_SCAN_MAX_DEPTH)
        return json_scan_fail(s, "values are nested more than 64 deep");
    s->depth++;
    s->at++;
    return true;
}

static ALWAYS_INLINE bool next_in(struct json_scan *s, size_t index, char closer,
                                  const char *expectation)
{
    char c = json_scan_peek(s);
    if (index > 0 && c == ',') {
        s->at++;
        if (!s->lenient || json_scan_peek(s) != closer)
            return true;
    } else if (c != closer) {
        return (index == 0 && c) || json_scan_fail(s, expectation);
    }
    s->at++;
    s->depth--;
    return false;
}

bool json_scan_element(struct json_scan *s, size_t index)
{
    return next_in(s, index, ']', "expected , or ]");
}

static bool scan_hex4(struct json_scan *s, int *unit)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    *unit = 0;
    for (int i = 0; i < 4; i++, s->at++) {
        const char *digit = s->at < s->end ? memchr(digits, *s->at, sizeof digits - 1) : NULL;
        if (!digit)
            return json_scan_fail(s, "\\u needs four hex digits");
        *unit = *unit << 4 | (int)((digit - digits) & 15);
    }
    return true;
}

static bool scan_char(struct json_scan *s, char c, const char *problem)
{
    if (s->at == s->end || *s->at != c)
        return json_scan_fail(s, problem);
    s->at++;
    return true;
}

static bool scan_unicode_escape(struct json_scan *s)
{
    static const char unpaired[] = "\\u gives half of a surrogate pair";
    int unit, low;
    if (!scan_hex4(s, &unit))
        return false;
    if (unit >> 10 == 0xd800 >> 10) {
        if (!scan_char(s, '\\', unpaired) || !scan_char(s, 'u', unpaired) || !scan_hex4(s, &low))
            return false;
        if (low >> 10 != 0xdc00 >> 10)
            return json_scan_fail(s, unpaired);
        unit = 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff);
    } else if (unit >> 10 == 0xdc00 >> 10) {
        return json_scan_fail(s, unpaired);
    }
    text_add_code_point(s->strings, unit);
    return true;
}

/* After the backslash. */
static bool scan_escape(struct json_scan *s)
{
    static const char names[] = "\"\\/bfnrtu", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = s->at < s->end ? memchr(names, *s->at, sizeof names - 1) : NULL;
    if (!name)
        return json_scan_fail(s, "unknown escape in a string");
    s->at++;
    if (*name == 'u')
        return scan_unicode_escape(s);
    buf_add_char(s->strings, meanings[name - names]);
    return true;
}

/* Whether the text ends before the sequence that the byte at `at` announces. */
static bool ends_inside_sequence(const struct json_scan *s)
{
    unsigned char lead = (unsigned char)*s->at;
    ptrdiff_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    const char *p = s->at + 1;
    while (p < s->end && (*p & 0xc0) == 0x80)
        p++;
    return lead >= 0xc2 && lead <= 0xf4 && p == s->end && p - s->at < length;
}

/* Moves to the next quote or backslash. */
static bool scan_plain_run(struct json_scan *s)
{
    while (s->at < s->end && *s->at != '"' && *s->at != '\\') {
        unsigned char c = (unsigned char)*s->at;
        size_t length = c < 0x80 ? 1 : text_utf8_sequence(slice_between(s->at, s->end));
        if (c < ' ')
            return json_scan_fail(s, "a string is not closed, or holds a control character");
        if (length == 0)
            return ends_inside_sequence(s) ? fail_cut_short(s)
                                           : json_scan_fail(s, "a string is not valid UTF-8");
        s->at += length;
    }
    return s->at < s->end || fail_cut_short(s);
}

/* At the opening quote. */
static bool scan_string(struct json_scan *s, struct slice *text)
{
    const char *run = ++s->at;
    if (!scan_plain_run(s))
        return false;
    *text = slice_between(run, s->at);
    if (*s->at++ == '"')
        return true;

    buf_clear(s->strings);
    buf_add(s->strings, *text);
    do {
        if (!scan_escape(s))
            return false;
        run = s->at;
        if (!scan_plain_run(s))
            return false;
        buf_add(s->strings, slice_between(run, s->at));
    } while (*s->at++ != '"');
    *text = buf_slice(s->strings);
    return !s->strings->failed || json_scan_fail(s, "a string is too long");
}

bool json_scan_member(struct json_scan *s, size_t index, struct slice *key)
{
    if (!next_in(s, index, '}', "expected , or }"))
        return false;
    if (json_scan_peek(s) != '"')
        return json_scan_fail(s, "expected a key in double quotes");
    if (!scan_string(s, key))
        return false;
    json_scan_peek(s);
    return scan_char(s, ':', "expected : after a key");
}

static bool is_digit_at(const struct json_scan *s, const char *p)
{
    return p < s->end && (unsigned char)(*p - '0') < 10;
}

static bool has_exponent(struct slice number)
{
    return memchr(number.data, 'e', number.size) || memchr(number.data, 'E', number.size);
}

/* At a digit, or at a minus sign before one. */
static bool scan_number(struct json_scan *s, const char *digits, struct json_scalar *value)
{
    const char *p = digits + 1;
    if (*digits == '0' && is_digit_at(s, p))
        return json_scan_fail(s, "a number starts with a needless 0");
    while (is_digit_at(s, p))
        p++;
    if (p < s->end && *p == '.' && !is_digit_at(s, p + 1)) {
        s->at = p + 1;
        return json_scan_fail(s, "expected a digit after the decimal point");
    }
    p = number_scan(s->at, s->end, &value->number);
    if (p < s->end && (*p | 0x20) == 'e' && !has_exponent(slice_between(digits, p))) {
        s->at = p + 1 + (p + 1 < s->end && (p[1] == '+' || p[1] == '-'));
        return json_scan_fail(s, "expected a digit in the exponent");
    }
    if (isinf(value->number) && !s->lenient)
        return json_scan_fail(s, "a number is too large");
    value->kind = SCALAR_NUMBER;
    value->text = slice_between(s->at, p);
    s->at = p;
    return true;
}

static bool scan_word(struct json_scan *s, struct json_scalar *value)
{
    static const struct {
        const char *word;
        enum json_scalar_kind kind;
        double number;
    } words[] = {
        {"null", SCALAR_NULL, 0},
        {"true", SCALAR_BOOLEAN, 1},
        {"false", SCALAR_BOOLEAN, 0},
        {"NaN", SCALAR_NUMBER, NAN},
        {"Infinity", SCALAR_NUMBER, INFINITY},
        {"-Infinity", SCALAR_NUMBER, -INFINITY},
    };
    struct slice rest = slice_between(s->at, s->end);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        struct slice word = slice_of(words[i].word);
        if (rest.size < word.size && slice_starts_with(word, rest))
            return fail_cut_short(s);
        if (!slice_starts_with(rest, word))
            continue;
        if (words[i].kind == SCALAR_NUMBER && !s->lenient)
            return json_scan_fail(s, "JSON has no NaN or Infinity; send null for a missing value");
        *value = (struct json_scalar){words[i].kind, word, words[i].number};
        s->at += word.size;
        return true;
    }
    return json_scan_fail(s, "expected a value");
}

bool json_scan_scalar(struct json_scan *s, struct json_scalar *value)
{
    char c = json_scan_peek(s);
    if (s->problem)
        return false;
    const char *digits = s->at + (c == '-');
    if (is_digit_at(s, digits))
        return scan_number(s, digits, value);
    if (c != '"')
        return scan_word(s, value);
    value->kind = SCALAR_STRING;
    return scan_string(s, &value->text);
}

bool json_scan_skip(struct json_scan *s)
{
    struct json_scalar ignored;
    char c = json_scan_peek(s);
    if (c != '[' && c != '{')
        return json_scan_scalar(s, &ignored);
    json_scan_enter(s);
    for (size_t i = 0; c == '[' ? json_scan_element(s, i) : json_scan_member(s, i, &ignored.text);
         i++)
        json_scan_skip(s);
    return !s->problem;
}

bool json_scan_finish(struct json_scan *s)
{
    json_scan_peek(s);
    if (s->at < s->end)
        json_scan_fail(s, "more text follows the value");
    return !s->problem;
}
