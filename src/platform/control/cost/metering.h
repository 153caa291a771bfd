/* metering.h: keeps a tab (tab.h) for each replica, from the start of its command to its end.
 *
 * The times are those that its runner recorded, so they hold though the server was down.
 *
 * Threads: the control loop only, in the transaction that stores the same facts of the attempt. */
#pragma once
#include "platform/control/attempt.h"

/* For an attempt that has just been created. */
void metering_begin(struct txn *t, const struct yard *yard, const struct workload *w,
                    const struct roster *roster, int64_t now);
/* Takes note of the replicas that have started or ended. May be repeated. */
void metering_follow(struct txn *t, const struct yard *yard, const struct attempt *a);
/* For a server that is starting, and has yet to look at any attempt: does the same for them all.
 * It takes their ends in the order that they came, on which pools' idle room depends. */
void metering_catch_up(struct txn *t, const struct yard *yard);

/* Settles every tab, which from then on runs at the present prices. */
void metering_settle(struct txn *t, const struct yard *yard, int64_t now);
