/* forecast.h: what would become of a job, for a dry run. Threads: any, inside a transaction. */
#pragma once
#include "platform/control/workload.h"

/* For a job that this transaction has queued, and is going to take back: a new {"verdict": "START"
 * or "WAIT", "reason", "gets", "notes"}, with the notes that its log would begin with. */
MUST_USE json_t *forecast_of_job(const struct yard *yard, struct txn *t, const char *job_id,
                                 struct err *err);

json_t *
forecast_of_refusal(const struct err *why); /* a new {"verdict": "REFUSE", "reason", "code"} */
