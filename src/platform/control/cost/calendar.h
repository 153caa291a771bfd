/* calendar.h: days, and the periods that are made of them. Days count from 1970, in UTC. */
#pragma once
#include "base/err.h"
#include "base/timestamp.h"

#define HOUR_US (3600 * SECOND_US)
#define DAY_US (24 * HOUR_US)
#define END_OF_DAYS INT64_C(2932897) /* the first of the year 10000 */

enum period { PERIOD_MONTH, PERIOD_WEEK /* from Monday */, PERIOD_DAY, PERIOD_TOTAL };

struct days {
    int64_t first, end; /* `end` is the day after the last */
};

const char *period_name(enum period period);
MUST_USE bool period_parse(const char *name, enum period *period, struct err *err);
struct days period_around(enum period period, int64_t time_us);

/* A period's name, for the one around `now`; or a year, month or day: 2031, 2031-04, 2031-04-17. */
MUST_USE bool days_parse(const char *text, int64_t now, struct days *days, struct err *err);

struct date_text {
    char text[12];
};

struct date_text day_format(int64_t day);
