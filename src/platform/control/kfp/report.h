/* report.h: a run's tasks, as callers are shown them. Each returns a new array, in which a task
 * comes after its parent, or fails with NOT_FOUND.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/db/db.h"

/* Google's PipelineTaskDetails. */
MUST_USE json_t *kfp_report_details(struct txn *t, const char *run, struct err *err);

/* With what that message has no place for: keys, every attempt, and the cache's verdicts. */
MUST_USE json_t *kfp_report_tasks(struct txn *t, const char *run, struct err *err);
