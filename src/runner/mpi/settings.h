/* settings.h: tells Open MPI's and MPICH's launchers of the gang, through their own variables.
 *
 * The whole job has them. So a launcher that is called round our links fails to reach the workers,
 * where it would otherwise quietly make a world of one replica. */
#pragma once
#include "runner/mpi/gang.h"

/* Writes the lists of hosts, and sets each variable that the job has not. */
MUST_USE bool mpi_settings_apply(const struct mpi_gang *gang, struct err *err);
