/* leader.h: the primary's side of one run of mpirun. See mpi.h. */
#pragma once
#include "runner/mpi/gang.h"

/* Waits until every worker lends itself, runs the job's own launcher over them all, and returns
 * once nothing of that run is left. `status` is the launcher's. */
MUST_USE bool mpi_lead(const struct mpi_gang *gang, char **argv, int *status, struct err *err);
