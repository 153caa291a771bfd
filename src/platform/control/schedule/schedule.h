/* schedule.h: Schedules, each of which begins a PipelineJob whenever its cron expression says.
 *
 *     active <---> paused
 *        `-------> completed, from which only an update that allows more runs brings it back
 *
 * Invariants:
 *  1. The transaction that creates a tick's run moves nextRunTime on, so no tick has two runs.
 *  2. A run acts as whoever last said what the runs are, and only while they may still create one.
 *
 * Threads: any, inside a transaction. Call control_wake after its commit. Each function changes
 * `schedule`, which the caller then stores. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

#define SCHEDULE_REQUEST "createPipelineJobRequest"
#define SCHEDULE_RUN_PERMISSION "aiplatform.pipelineJobs.create"

extern const struct reconciler schedule_reconciler;

json_t *schedule_template(const json_t *schedule); /* the PipelineJob that its runs are copies of */

/* Has its runs act as `authority`, which workload_authorise gave. */
void schedule_authorise(struct txn *t, const json_t *schedule, const struct workload *authority);

/* For one that has just been stored and authorised. */
MUST_USE bool schedule_begin(struct txn *t, json_t *schedule, struct err *err);
MUST_USE bool schedule_revise(struct txn *t, const json_t *stored, json_t *schedule,
                              struct err *err);

/* These fail with FAILED_PRECONDITION unless it is active, or paused. */
MUST_USE bool schedule_pause(struct txn *t, json_t *schedule, struct err *err);
MUST_USE bool schedule_resume(struct txn *t, json_t *schedule, bool catches_up, struct err *err);
