/* wanted.h: the objects that a replica can be expected to read: those that its plan names.
 *
 * Each gs:// URI and /gcs/ path in its command, arguments and variables counts, inside scripts and
 * JSON too. One that a program completes, as with part-$i.csv or part-{i}.csv, stands for all that
 * start as it does. Naming too much costs only time, so a doubtful one is taken both ways. */
#pragma once
#include "base/strset.h"
#include "platform/executor/executor.h"

#define STAGE_VARIABLE "TRAINYARD_STAGE"           /* names more */
#define STAGE_SKIP_VARIABLE "TRAINYARD_STAGE_SKIP" /* names what is not wanted after all */

#define WANTED_MAX_NAMES 10000 /* any more are passed over */
#define WANTED_MAX_BYTES 1300  /* a bucket's name and an object's */

/* These add gs:// URIs and patterns (storage/wildcard.h). */
void wanted_by_replica(const struct replica_plan *replica, struct strset *names);
void wanted_by_text(struct slice text, struct strset *names);

struct slice wanted_bucket(const char *name);
