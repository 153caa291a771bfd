/* lender.h: a worker's side of one run of mpirun. See mpi.h. */
#pragma once
#include "runner/mpi/gang.h"

/* Runs the primary's commands until its session ends, and then kills all that they have left.
 * `status` is that of the primary's mpirun, or 1 if it went without a word. */
MUST_USE bool mpi_lend(const struct mpi_gang *gang, int *status, struct err *err);
