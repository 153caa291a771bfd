/* refusals.h: counts refusals on their way to the audit log, so that a flood of them neither fills
 * the disk nor keeps writers waiting.
 *
 * Within a period, equal refusals share one entry, and a caller has a limited number of entries; a
 * last one counts the rest. All strangers are one caller. A refusal is on the disk when its call
 * returns, unless several were written in that second or the disk is full. Then it is kept in
 * memory for the next write.
 *
 * Threads: any, with no transaction open. */
#pragma once
#include "platform/access/audit.h"

#define REFUSALS_PERIOD_US (3600 * INT64_C(1000000))
#define REFUSALS_PER_CALLER 200

struct refusals;

struct refusals *refusals_new(void);
void refusals_free(struct refusals *refusals); /* accepts NULL; does not save */

void refusals_add(struct refusals *refusals, struct db *db, const struct audit_record *record,
                  int64_t now_us);

void refusals_save(struct refusals *refusals, struct db *db);
/* The same, unless it is too soon. With nothing to write it takes no lock. */
void refusals_catch_up(struct refusals *refusals, struct db *db, int64_t now_us);
