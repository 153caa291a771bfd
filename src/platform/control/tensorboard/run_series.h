/* run_series.h: the time series behind a run of Vertex Experiments, linked as Google's SDK does.
 *
 * The run is a system.ExperimentRun context, named here by its stored name. An artifact with the
 * context's id and "-tb-run" names a Tensorboard run, which has a time series for each metric. The
 * ids that these give are those of db/series.h.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "base/file.h"
#include "platform/db/series.h"

#define RUN_SERIES_MAX_ID_BYTES 121 /* of the context, so that the artifact's id fits */

struct path run_series_locate(struct txn *t, const char *context); /* its Tensorboard run, or "" */
int64_t run_series_find(struct txn *t, const char *context, const char *key); /* or 0 */
struct cursor run_series_list(struct txn *t, const char *context); /* id and key, by key */

/* Makes whatever is missing, from the default Tensorboard down. The run must be in its experiment
 * already. Returns 0 on failure. */
MUST_USE int64_t run_series_ensure(struct txn *t, const char *context, const char *key,
                                   struct err *err);
