/* repeats.h: tells a job that keeps failing at the same point from one that gets further each time.
 *
 * Two failures are the same if the replica ended in the same way after the same last error, and the
 * job saved no checkpoint between them. Being interrupted is no failure of the job's. */
#pragma once
#include "platform/control/attempt.h"

/* Records the failure. Returns how many in a row have been the same, if that is as many as the site
 * allows, and otherwise 0. */
int repeats_record(struct txn *t, const struct yard *yard, const struct workload *w,
                   const struct replica *culprit);
