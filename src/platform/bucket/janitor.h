/* janitor.h: a thread that, once an hour, clears away expired uploads and the rows of files that
 * jobs have deleted. Nothing depends on it but the room on the disk. */
#pragma once
#include "platform/bucket/buckets.h"

struct janitor;

MUST_USE struct janitor *janitor_start(struct buckets *store, struct err *err);
void janitor_stop(struct janitor *janitor); /* accepts NULL */

void janitor_sweep(struct janitor *janitor, int64_t now_us); /* one round, on the calling thread */
