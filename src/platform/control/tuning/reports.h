/* reports.h: what trials report while they run.
 *
 * A replica's runner copies the lines of the metric file into its log (runner/metric_file.h). They
 * are taken from there in the transaction that moves the log's offset, so none is lost.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/workload.h"

#define REPORTS_MAX_COUNT 10000 /* of a trial; then every other one goes, but for the extremes */

/* A workload_kind's `hear`. */
bool reports_hear(struct txn *t, const struct workload *w, const char *replica, struct slice line);

/* A new array of Measurements, in the order that they came. Metrics that were reported one after
 * another for the same step share one. */
json_t *reports_measurements(struct txn *t, const char *job_id, int64_t start_us);

void reports_forget(struct txn *t, const char *job_id);
