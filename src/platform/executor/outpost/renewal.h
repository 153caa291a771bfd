/* renewal.h: gives the successor of a lost attempt checkpoints that the lost one has no hold on.
 *
 * Its lease (remote/lease.h) has taken every path from the old replica, but not the files that it
 * has open, nor its working folder, nor its locks. So each checkpoint folder is copied, and the
 * copy takes its place. Where two folders cannot be exchanged, as on NFS, each file is replaced
 * instead. The folder is whole at every moment, and a renewal that was itself given up on can
 * change nothing.
 */
#pragma once
#include "platform/executor/executor.h"

/* Names more such folders than the three of baseOutputDirectory and the built-in trainer's. */
#define CHECKPOINTS_VARIABLE "TRAINYARD_CHECKPOINTS"

/* The plan has a lease. The gang's first post does the work, and the others wait for it, or until
 * `stop_fd` is readable. */
MUST_USE bool renewal_run(const struct gang_plan *plan, bool is_first_post, int stop_fd,
                          struct err *err);
