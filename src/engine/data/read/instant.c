#include "engine/data/read/instant.h"

#include <stdio.h>

#include "base/number.h"
#include "base/timestamp.h"

static bool take_any(struct slice *text, const char *set)
{
    if (text->size == 0 || !text->data[0] || !strchr(set, text->data[0]))
        return false;
    *text = slice_from(*text, 1);
    return true;
}

static bool take_digits(struct slice *text, size_t least, size_t most, int *value)
{
    size_t count = 0;
    *value = 0;
    for (const char *digit = text->data; count < most && take_any(text, "0123456789"); count++)
        *value = 10 * *value + (digit[count] - '0');
    return count >= least;
}

static bool take_date(struct slice *text, double *seconds)
{
    int year, month, day;
    if (!take_digits(text, 4, 4, &year) || !take_any(text, "-/.") ||
        !take_digits(text, 1, 2, &month) || !take_any(text, "-/.") ||
        !take_digits(text, 1, 2, &day))
        return false;
    char midnight[48];
    int64_t time_us;
    snprintf(midnight, sizeof midnight, "%04d-%02d-%02dT00:00:00Z", year, month, day);
    if (!timestamp_parse(slice_of(midnight), &time_us))
        return false;
    *seconds = (double)time_us / SECOND_US;
    return true;
}

static bool add_time_of_day(struct slice *text, double *seconds)
{
    int hour, minute, second = 0, digit;
    if (!take_digits(text, 1, 2, &hour) || !take_any(text, ":") ||
        !take_digits(text, 2, 2, &minute) ||
        (take_any(text, ":") && !take_digits(text, 2, 2, &second)))
        return false;
    *seconds += 3600 * hour + 60 * minute + second;
    double unit = 1;
    if (take_any(text, ".,"))
        while (take_digits(text, 1, 1, &digit))
            *seconds += digit * (unit /= 10);
    return hour < 24 && minute < 60 && second <= 60;
}

static bool subtract_offset(struct slice text, double *seconds)
{
    if (text.size == 0 || slice_is_word(text, "Z") || slice_is_word(text, "UTC"))
        return true;
    int sign = text.data[0] == '-' ? -1 : 1, hours, minutes = 0;
    if (!take_any(&text, "+-") || !take_digits(&text, 2, 2, &hours))
        return false;
    if ((take_any(&text, ":") || text.size) && !take_digits(&text, 2, 2, &minutes))
        return false;
    *seconds -= sign * (3600 * hours + 60 * minutes);
    return text.size == 0 && hours < 24 && minutes < 60;
}

bool instant_parse(struct slice text, double *seconds)
{
    text = slice_trim(text);
    if (text.size == 0)
        return false;
    if (number_parse(text, seconds))
        return true;
    return take_date(&text, seconds) &&
           (text.size == 0 || (take_any(&text, "Tt ") && add_time_of_day(&text, seconds) &&
                               subtract_offset(slice_trim(text), seconds)));
}
