/* fitting.h: work against a cluster's nodes. What they could never hold is scaled down, or refused,
 * as the site has chosen. On one machine these change nothing, and policy.h does the same.
 *
 * Threads: any. */
#pragma once
#include "platform/control/machine_spec.h"
#include "platform/control/yard.h"

/* Both fail with FAILED_PRECONDITION. */
MUST_USE bool fitting_of_replicas(const struct yard *yard, struct replica_plan *replicas,
                                  size_t count, struct err *err);
/* For that many alike. */
MUST_USE bool fitting_of_machine(const struct yard *yard, struct machine *machine, size_t count,
                                 struct err *err);
