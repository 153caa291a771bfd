/* launched.h: the work that a launcher (kfp/google.h) has begun. */
#pragma once
#include "platform/db/db.h"

/* Cancels the jobs that a launcher, which has ended, leaves under way. It passes a cancel on by
 * itself only while it runs. `launcher` is the name of its CustomJob. */
void launched_cancel(struct txn *t, const char *launcher);
