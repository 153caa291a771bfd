/* backfill.h: lets later jobs pass one that waits, where that cannot put it off (Lifka, "The
 * ANL/IBM SP Scheduling System", 1995).
 *
 * Running jobs are taken to end at their timeouts, and those with none in the order that they
 * started. The first few to end make room for the job. Another may pass it by ending before they
 * do, or by fitting in what it will leave spare. Either way the job never waits for more of them.
 */
#pragma once
#include "platform/scheduler/scene.h"

/* A longer timeout is more likely a default than a forecast, so it lets no job pass. */
#define LONGEST_PASSING_US (INT64_C(86400) * 1000000)

/* Keeps room for a job that has just been told to wait, in the scope where it lacks room and in the
 * narrower ones, unless they keep room for another. Wider scopes go on without it. */
void backfill_promise(struct scene *scene, const struct gang *g);

/* The first dimension in which starting would break the scope's promise, or DIM_COUNT. */
enum dimension backfill_first_lack(struct scene *scene, const struct gang *g, enum scope scope);
/* Call it before a gang that passes is entered in the books. */
void backfill_take(struct scene *scene, const struct gang *g);
