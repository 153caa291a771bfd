/* cron.h: the times that a cron expression names, in seconds since 1970. docs/schedules.md has the
 * syntax, and what happens when the clocks change.
 *
 * Threads: any. */
#pragma once
#include "platform/control/schedule/zone.h"

#define CRON_MAX_BYTES 1024
#define CRON_NEVER INT64_C(253402300800) /* the first second of the year 10000 */

enum cron_field {
    CRON_SECOND,
    CRON_MINUTE,
    CRON_HOUR,
    CRON_DAY,
    CRON_MONTH,
    CRON_WEEKDAY,
    CRON_FIELDS
};

struct cron {
    uint64_t values[CRON_FIELDS]; /* a bit for each */
    bool takes_either_day;        /* both the day and the weekday are given, and one is enough */
    struct zone *zone;            /* NULL for UTC */
};

/* Fails with INVALID_ARGUMENT, also for a date that never comes. Finish `cron` in either case. */
MUST_USE bool cron_parse(struct slice text, struct cron *cron, struct err *err);
void cron_fini(struct cron *cron);

/* The first after `time`, which is not negative, or CRON_NEVER. */
int64_t cron_next(const struct cron *cron, int64_t time);
/* The last from `first`, which is one of them, up to and including `time`. */
int64_t cron_last(const struct cron *cron, int64_t first, int64_t time);
