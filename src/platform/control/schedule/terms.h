/* terms.h: a Schedule's document as a timetable, and back. Times are seconds since 1970. */
#pragma once
#include "platform/control/schedule/timetable.h"
#include "platform/db/db.h"

int64_t terms_now(void);
int64_t terms_time(const json_t *schedule, const char *field, int64_t if_absent);
json_t *terms_new_time(int64_t time);

bool terms_has_state(const json_t *schedule, const char *state);

/* Fails with INVALID_ARGUMENT. Finish the table's cron in either case. */
MUST_USE bool terms_read(const json_t *schedule, struct timetable *table, struct err *err);

/* Shows in `schedule` how far the table has come, which may complete it, and notes when the
 * reconciler is to look at it next. */
void terms_write(struct txn *t, json_t *schedule, const struct timetable *table);
