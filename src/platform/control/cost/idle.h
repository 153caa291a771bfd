/* idle.h: keeps tabs for the room that pools have reserved and that no job holds.
 *
 * A job in a pool pays for its own room, and so does a spot job that borrows some. The pool pays
 * for the rest, so nothing is charged twice.
 *
 * Threads: the control loop only. */
#pragma once
#include "platform/control/yard.h"

/* Brings them in line with the reservations and the replicas' tabs, from `time_us` on. */
void idle_level(struct txn *t, const struct yard *yard, int64_t time_us);
