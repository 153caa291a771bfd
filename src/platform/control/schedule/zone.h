/* zone.h: a time zone of the IANA database, read from the system's files (RFC 8536).
 *
 * The C library knows one zone at a time, through a variable that all threads share. Times here are
 * seconds since 1970, up to the year 10000.
 *
 * Threads: any. */
#pragma once
#include <stdint.h>

#include "base/err.h"
#include "base/slice.h"

#define DAY_SECONDS 86400

struct zone;

/* `name` is like Europe/Paris. Both fail with INVALID_ARGUMENT. */
MUST_USE struct zone *zone_open(struct slice name, struct err *err);
MUST_USE struct zone *zone_parse(struct slice file, struct err *err);
void zone_close(struct zone *zone); /* accepts NULL */

/* A stretch of time in which the clocks are not changed. */
struct era {
    int64_t start, end; /* `end` is the next one's start; they may be INT64_MIN and INT64_MAX */
    int offset;         /* the seconds that local time is ahead of UTC */
};

struct era zone_era_at(const struct zone *zone, int64_t time); /* a NULL zone is UTC */
