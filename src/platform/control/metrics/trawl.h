/* trawl.h: one look at a job's folder of event files, which stores what is new in them.
 *
 * Files are read in the order of their names, as TensorBoard does, each as far as it is whole.
 * A job writes this folder, so no link is followed and every size has a limit.
 *
 * Threads: one at a time, outside any transaction. */
#pragma once
#include "platform/control/metrics/haul.h"
#include "platform/control/yard.h"

#define TRAWL_MAX_FILES 1000
#define TRAWL_MAX_ENTRIES 100000 /* files and folders of any kind */
#define FILE_MAX_DAMAGES 100

/* Stops early, clearing `*is_drained`, if it has stored something and clock_seconds has passed
 * `deadline`. It fails only if the database does: trouble with a file becomes a warning. */
MUST_USE bool trawl(const struct yard *yard, const struct event_source *source, double deadline,
                    bool *is_drained, struct err *err);
