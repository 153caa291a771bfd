/* crew_tend.h: the rules by which a deployed model's replicas come, go and are replaced. */
#pragma once
#include "platform/control/serving/crew.h"

/* Takes the next steps for a crew that has just been loaded in this write transaction. The router
 * is to be told of the result. */
MUST_USE bool crew_tend(const struct yard *yard, struct txn *t, struct crew *crew, struct err *err);

/* Why requests should fail rather than wait for a replica; or NULL. */
const char *crew_fault(const struct crew *crew);
