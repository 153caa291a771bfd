/* number.h: decimal text to doubles and back, quickly and whatever the locale. */
#pragma once
#include <stdint.h>

#include "base/slice.h"

/* Reads the longest prefix of [p, end) of the form -?D*(.D*)?([eE][+-]?D+)? that has a digit
 * before the exponent, and returns where it ends, or NULL if there is none. The value is
 * correctly rounded, and infinite on overflow. */
const char *number_scan(const char *p, const char *end, double *value);

/* Whether all of `text` is one finite number. */
bool number_parse(struct slice text, double *value);

struct number_text {
    char text[32];
    size_t size;
};

/* With at most `digits` (1 to 15) significant digits. The text of a finite value is valid in JSON
 * and CSV; the others are nan, inf and -inf. */
struct number_text number_format(double value, int digits);

struct number_text number_with_commas(uint64_t count); /* 1,234,567 */
struct number_text number_of_bytes(uint64_t bytes);    /* 12 B, or 3.4 MiB */
