/* json_scan.h: a pull scanner for JSON, for the paths where building a tree costs too much.
 *
 * The caller walks the text: it peeks, then reads a scalar or steps through a container.
 *
 *     json_scan_enter(s);
 *     for (size_t i = 0; json_scan_element(s, i); i++)
 *         json_scan_scalar(s, &value);
 *     if (s->problem) ...
 *
 * The first syntax error sets `problem` and makes every later call return false, so loops end by
 * themselves and one check at the end is enough. The scanner allocates nothing of its own. */
#pragma once
#include "base/buf.h"

#define JSON_SCAN_MAX_DEPTH 64

enum json_scalar_kind { SCALAR_NULL, SCALAR_BOOLEAN, SCALAR_NUMBER, SCALAR_STRING };

struct json_scalar {
    enum json_scalar_kind kind;
    struct slice text; /* as written; for a string, unquoted and unescaped */
    double number;
};

struct json_scan {
    const char *begin, *at, *end;
    struct buf *strings; /* for text with escapes; a later string overwrites an earlier one */
    bool lenient;        /* allows NaN, Infinity and trailing commas, as Python and people write */
    size_t depth;
    const char *problem; /* what is wrong at `at`, or NULL */
    bool cut_short;      /* the problem is that the text ended */
};

struct json_scan json_scan_start(struct slice text, struct buf *strings);

/* The next character that is not white space, or 0 at the end or after a problem. */
static inline char json_scan_peek(struct json_scan *s)
{
    for (; s->at < s->end && !s->problem; s->at++) {
        char c = *s->at;
        if (c != ' ' && c != '\n' && c != '\r' && c != '\t')
            return c;
    }
    return 0;
}

bool json_scan_fail(struct json_scan *s, const char *problem); /* returns false */

bool json_scan_enter(struct json_scan *s); /* steps past the [ or { that peek returned */
/* Whether element `index` follows. If not, the array has been closed or there is a problem. */
bool json_scan_element(struct json_scan *s, size_t index);
/* The same for an object's members. It reads the key, and leaves the value next. */
bool json_scan_member(struct json_scan *s, size_t index, struct slice *key);

bool json_scan_scalar(struct json_scan *s, struct json_scalar *value);
bool json_scan_skip(struct json_scan *s);   /* any one value */
bool json_scan_finish(struct json_scan *s); /* only white space may be left */
