/* queue.h: which waiting workload starts next, and why the others do not.
 *
 * Jobs start in order of submission, each when its whole gang fits the budget beside the
 * active ones, so no small one overtakes a large one. There is one exception. A job may be waiting
 * for a job that it submitted, so each active workload can have one child active, whatever room
 * there is.
 *
 * Services never end by themselves, so a job that waited for one could wait for ever. They have a
 * budget of their own, and the oldest that fits it starts.
 *
 * It is all worked out from the database, in time that does not grow with the ended workloads. */
#pragma once
#include "platform/control/workload.h"

int64_t queue_next(struct txn *t, const struct policy *policy); /* its id, or 0 */

/* How many more services of that size could start now. */
int64_t queue_room_for_services(struct txn *t, const struct policy *policy,
                                struct machine_size asked);

struct wait_reason {
    char text[320];
};

struct wait_reason queue_explain(struct txn *t, const struct policy *policy,
                                 const struct workload *w);

/* Whether some workload waits, and its owner does not show that yet. */
bool queue_has_unannounced(struct txn *t);
/* Shows it for a few of them, and logs why. */
MUST_USE bool queue_announce(struct txn *t, const struct yard *yard, struct err *err);
