#include "base/timestamp.h"

#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/number.h"

int64_t timestamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

double timestamp_on_clock(int64_t time_us)
{
    return clock_seconds() + (double)(time_us - timestamp_now()) / 1e6;
}

struct timestamp_text timestamp_format(int64_t time_us)
{
    int64_t micros = (time_us % SECOND_US + SECOND_US) % SECOND_US;
    time_t seconds = time_us / SECOND_US - (time_us % SECOND_US < 0);
    struct tm utc = {0};
    struct timestamp_text out;
    gmtime_r(&seconds, &utc);
    size_t size = (size_t)snprintf(out.text, sizeof out.text, "%04d", utc.tm_year + 1900);
    size += strftime(out.text + size, sizeof out.text - size, "-%m-%dT%H:%M:%S", &utc);
    snprintf(out.text + size, sizeof out.text - size, ".%06dZ", (int)micros);
    return out;
}

/* Exactly `count` digits, whose value is at most `most`. */
static bool take_digits(struct slice *text, size_t count, int most, int *value)
{
    if (text->size < count)
        return false;
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        if (text->data[i] < '0' || text->data[i] > '9')
            return false;
        *value = *value * 10 + text->data[i] - '0';
    }
    *text = slice_from(*text, count);
    return *value <= most;
}

static bool take_one_of(struct slice *text, const char *characters)
{
    if (text->size == 0 || !text->data[0] || !strchr(characters, text->data[0]))
        return false;
    *text = slice_from(*text, 1);
    return true;
}

static bool take_nanos(struct slice *text, int32_t *nanos)
{
    *nanos = 0;
    if (!take_one_of(text, "."))
        return true;
    int scale = 1000000000;
    for (int digit; scale > 1 && take_digits(text, 1, 9, &digit);) {
        scale /= 10;
        *nanos += digit * scale;
    }
    return scale < 1000000000;
}

static bool take_offset(struct slice *text, int *seconds)
{
    int hours = 0, minutes = 0, sign = slice_starts_with(*text, SLICE("-")) ? -1 : 1;
    bool ok =
        take_one_of(text, "Zz") || (take_one_of(text, "+-") && take_digits(text, 2, 23, &hours) &&
                                    take_one_of(text, ":") && take_digits(text, 2, 59, &minutes));
    *seconds = sign * (hours * 60 + minutes) * 60;
    return ok;
}

bool timestamp_parse_exact(struct slice text, int64_t *seconds, int32_t *nanos)
{
    struct tm t = {0};
    int year, month, day, offset;
    if (!(take_digits(&text, 4, 9999, &year) && take_one_of(&text, "-") &&
          take_digits(&text, 2, 12, &month) && take_one_of(&text, "-") &&
          take_digits(&text, 2, 31, &day) && take_one_of(&text, "Tt") &&
          take_digits(&text, 2, 23, &t.tm_hour) && take_one_of(&text, ":") &&
          take_digits(&text, 2, 59, &t.tm_min) && take_one_of(&text, ":") &&
          take_digits(&text, 2, 59, &t.tm_sec) && take_nanos(&text, nanos) &&
          take_offset(&text, &offset) && text.size == 0))
        return false;
    t.tm_year = year - 1900;
    t.tm_mon = month - 1;
    t.tm_mday = day;
    *seconds = timegm(&t) - offset;
    return year > 0 && t.tm_mon == month - 1; /* timegm moves 30 February into March */
}

bool timestamp_parse(struct slice text, int64_t *time_us)
{
    int64_t seconds;
    int32_t nanos;
    if (!timestamp_parse_exact(text, &seconds, &nanos))
        return false;
    *time_us = seconds * SECOND_US + nanos / 1000;
    return true;
}

bool duration_parse(struct slice text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"", 1}};
    size_t unit = 0;
    while (!slice_take_suffix(&text, slice_of(units[unit].name)))
        unit++;
    if (!number_parse(text, seconds))
        return false;
    *seconds *= units[unit].seconds;
    return *seconds >= 0 && *seconds < 1e12; /* so that it fits in microseconds */
}
