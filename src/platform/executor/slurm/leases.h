/* leases.h: the allocations that are held for pools.
 *
 * A pool has one for each kind of machine. When it grows, another is held beside that, as Slurm
 * lets no job grow. Before a time limit, a successor is asked for, and the old one is given back
 * once it is idle and either replaced or spent. */
#pragma once
#include "platform/executor/slurm/request.h"

MUST_USE bool leases_load(struct slurm *s, struct err *err);

/* As `hold` in cluster.h. */
MUST_USE bool leases_keep(struct slurm *s, const struct cluster_order *pools,
                          struct sighting *sightings, size_t count, struct err *err);

/* Gives each of a gang's posts a holder. Fails with RESOURCE_EXHAUSTED while there is none. */
MUST_USE bool leases_share_out(struct slurm *s, const struct cluster_order *order,
                               const char *unix_user, struct parts *parts, struct err *err);
