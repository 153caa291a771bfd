/* job_priority.h: the label by which a job asks to start before others, or after them. */
#pragma once
#include "platform/control/workload.h"

#define PRIORITY_LABEL "trainyard-priority"
#define MAX_PRIORITY 100 /* and the least is its negative */

bool job_priority_parse(const char *text, int *priority);

/* Of any resource with labels. It is 0 if there is no such label. */
MUST_USE bool job_priority_read(const json_t *resource, int *priority, struct err *err);
/* Fails with PERMISSION_DENIED if it is above 0, and the submitter may not raise it. */
MUST_USE bool job_priority_allow(struct txn *t, const struct submitter *by, const json_t *resource,
                                 struct err *err);
