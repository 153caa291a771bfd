/* past_use.h: how much of the site each project's jobs have held of late (scheduler/fair_share.h).
 * It is brought up to date when a job stops being active, in the same transaction. */
#pragma once
#include "platform/control/workload.h"

void past_use_begin(struct txn *t, const struct policy *policy, const struct workload *w);
void past_use_end(struct txn *t, const struct workload *w); /* before its phase changes */

double past_use_of(struct txn *t, int64_t project_number, int64_t now_us);
