/* provision.h: what a gang gets from its project as it starts: the secrets that its variables name,
 * the logins for its images, and the network that it may use. Nothing here is stored with the
 * workload, so each attempt gets them as they are then. */
#pragma once
#include "platform/control/roster.h"
#include "platform/control/yard.h"

/* Whether the executor could run the replica at that position, once it had all this. */
MUST_USE bool provision_check(const struct yard *yard, struct txn *t, const struct project *project,
                              struct roster *roster, size_t position, struct err *err);

/* Fills in the roster's replicas and the plan's logins, which last as long as the roster. Call it
 * outside any transaction. */
MUST_USE bool provision_gang(const struct yard *yard, const struct project *project,
                             struct roster *roster, struct gang_plan *plan, struct err *err);
