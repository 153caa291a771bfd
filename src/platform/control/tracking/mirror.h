/* mirror.h: brings the rows of tracked.h up to date with what others have written: the experiments
 * and runs of Google's SDK, their time series, and the runs of pipelines.
 *
 * Triggers note which contexts have changed (db/migrations/4-tracking.sql), and the work waits
 * until someone is about to read. A pipeline's run that is in no experiment is listed in one that
 * stands for the pipeline.
 *
 * Threads: any but the network loop. */
#pragma once
#include "platform/control/tracking/tracked.h"

#define PIPELINE_EXPERIMENT_PREFIX "pipelines/"

/* With no transaction open. It writes only if there is news, and then in short turns. On a full
 * disk the rows stay as they were. */
void mirror_catch_up(struct db *db, int64_t project);

/* Does what is left, in a transaction that is about to change rows. */
void mirror_finish(struct txn *t, int64_t project);

/* Says that the caller has changed the row and its context alike. */
void mirror_accept(const struct tracker *k, const struct tracked *item);
