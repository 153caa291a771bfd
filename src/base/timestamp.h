/* timestamp.h: wall-clock times, as microseconds since 1970 and as RFC 3339 text. */
#pragma once
#include <stdint.h>

#include "base/slice.h"

#define SECOND_US INT64_C(1000000)

int64_t timestamp_now(void);

double timestamp_on_clock(int64_t time_us); /* the same moment, by clock_seconds */

struct timestamp_text {
    char text[40];
};

/* In UTC with six decimals, so that such texts sort in the order of their times. */
struct timestamp_text timestamp_format(int64_t time_us);

/* Years 1 to 9999, with any offset and up to nine decimals. */
bool timestamp_parse_exact(struct slice text, int64_t *seconds, int32_t *nanos);
bool timestamp_parse(struct slice text, int64_t *time_us); /* drops what is under a microsecond */

/* A length of time that is not negative: 90, 1.5s, 20m, 12h or 7d. */
bool duration_parse(struct slice text, double *seconds);
