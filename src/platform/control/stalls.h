/* stalls.h: notices running jobs that use no CPU, print nothing and save nothing.
 *
 * Only the flag is stored. How long a job has been still is not, so a new server counts afresh. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/control/workload.h"

#define STALL_AFTER_LABEL "trainyard-stall-after" /* such as 20m, or "never" */
#define ON_STALL_LABEL "trainyard-on-stall"       /* "flag" or "restart" */

extern const struct reconciler stall_reconciler;

/* Fails with INVALID_ARGUMENT if the resource has either label, and it means nothing. */
MUST_USE bool stalls_check_labels(const json_t *resource, struct err *err);

/* A new object, from the id of each of the project's stalled jobs to when it last moved. */
json_t *stalls_list(struct txn *t, const struct project *project);
void stalls_describe(struct txn *t, const struct workload *w, json_t *details); /* "stalledSince" */
