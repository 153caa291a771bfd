/* json_real.h: any double as JSON, spelt as protobuf's mapping does: NaN, Infinity and -Infinity
 * are strings. */
#pragma once
#include <math.h>

#include "base/json.h"
#include "base/number.h"

static inline json_t *json_of_real(double value)
{
    if (!isfinite(value))
        return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    bool is_whole = fabs(value) < 0x1p53 && value == floor(value);
    bool is_negative_zero = value == 0 && signbit(value);
    return is_whole && !is_negative_zero ? json_integer((json_int_t)value) : json_real(value);
}

/* Takes a number in a string too. */
static inline bool json_read_real(const json_t *json, double *value)
{
    struct slice text = json_slice(json);
    if (json_is_number(json))
        *value = json_number_value(json);
    else if (slice_equal(text, SLICE("NaN")))
        *value = NAN;
    else if (slice_equal(text, SLICE("Infinity")))
        *value = INFINITY;
    else if (slice_equal(text, SLICE("-Infinity")))
        *value = -INFINITY;
    else
        return number_parse(text, value);
    return true;
}
