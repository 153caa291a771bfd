#include "platform/control/cost/calendar.h"

#include <stdio.h>
#include <time.h>

#include "base/text.h"

#define DAY_SECONDS 86400
#define DAYS_FROM_MONDAY_TO_1970 3

static const char *const names[] = {[PERIOD_MONTH] = "month",
                                    [PERIOD_WEEK] = "week",
                                    [PERIOD_DAY] = "day",
                                    [PERIOD_TOTAL] = "total"};

const char *period_name(enum period period)
{
    return names[period];
}

bool period_parse(const char *name, enum period *period, struct err *err)
{
    struct nearest nearest = {.word = slice_of(name)};
    for (enum period p = 0; p < COUNT_OF(names); p++) {
        if (strcmp(name, names[p]) == 0) {
            *period = p;
            return true;
        }
        nearest_offer(&nearest, slice_of(names[p]));
    }
    err_format(err, ERR_INVALID_ARGUMENT,
               "the period must be month, week, day or total, not \"%s\"",
               text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    return false;
}

/* The first day of the month that comes so many after the one that `day` is in. */
static int64_t month_after(int64_t day, int months)
{
    struct tm date;
    gmtime_r(&(time_t){day * DAY_SECONDS}, &date);
    date.tm_mday = 1;
    date.tm_mon += months;
    return timegm(&date) / DAY_SECONDS;
}

struct days period_around(enum period period, int64_t time_us)
{
    int64_t day = time_us / DAY_US, monday = day - (day + DAYS_FROM_MONDAY_TO_1970) % 7;
    switch (period) {
    case PERIOD_MONTH:
        return (struct days){month_after(day, 0), month_after(day, 1)};
    case PERIOD_WEEK:
        return (struct days){monday, monday + 7};
    case PERIOD_DAY:
        return (struct days){day, day + 1};
    case PERIOD_TOTAL:
        break;
    }
    return (struct days){0, END_OF_DAYS};
}

bool days_parse(const char *text, int64_t now, struct days *days, struct err *err)
{
    enum period period;
    if (period_parse(text, &period, err)) {
        *days = period_around(period, now);
        return true;
    }
    static const char pattern[] = "YYYY-01-01T00:00:00Z";
    char midnight[2 * sizeof pattern] = "";
    size_t size = strlen(text);
    bool is_year = size == strlen("YYYY"), is_month = size == strlen("YYYY-MM");
    int64_t time_us;
    if (is_year || is_month || size == strlen("YYYY-MM-DD"))
        snprintf(midnight, sizeof midnight, "%.10s%s", text, pattern + size);
    if (!timestamp_parse(slice_of(midnight), &time_us) || time_us < 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "\"%s\" is not month, week, day or total, nor a date like 2031, 2031-04 or "
                       "2031-04-17",
                       text_shown(slice_of(text)).text);
    int64_t day = time_us / DAY_US;
    *days = (struct days){day, is_year || is_month ? month_after(day, is_year ? 12 : 1) : day + 1};
    return true;
}

struct date_text day_format(int64_t day)
{
    struct date_text out;
    snprintf(out.text, sizeof out.text, "%.10s", timestamp_format(day * DAY_US).text);
    return out;
}
