/* dispatch.h: hands an attempt to the executor. */
#pragma once
#include "platform/access/access.h"
#include "platform/control/attempt.h"

/* The replicas of the workload, at the sizes that they get here. The plans point into `owner`. */
void dispatch_outline(const struct yard *yard, const struct workload *w, const json_t *owner,
                      struct roster *roster);

/* Starts the replicas that are absent, with that credential. Call it outside any transaction. */
MUST_USE bool dispatch_start(const struct yard *yard, const struct workload *w,
                             const struct attempt *a, const struct token *token, struct err *err);
