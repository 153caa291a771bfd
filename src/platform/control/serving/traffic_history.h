/* traffic_history.h: each deployed model's tallies (tally.h) over time.
 *
 * They are kept for each 10 seconds for a day, and for each 10 minutes for 30 days.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/db/db.h"

#define HISTORY_FINEST_SECONDS 10

void traffic_history_add(struct txn *t, const char *endpoint, const char *model, int64_t time_us,
                         const json_t *tally);

/* A new {"stepSeconds", "intervals", "totals"}. An interval is a presented tally with its "time",
 * "endTime" and "deployedModelId"; idle ones are left out. There is a total for each model. `model`
 * may be
 * "" for all. A step of 0 is chosen to give a screenful, and any is raised to one that is kept. */
json_t *traffic_history_read(struct txn *t, const char *endpoint, const char *model,
                             int64_t since_us, int64_t step_seconds);
