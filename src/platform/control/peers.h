/* peers.h: what a job's replica is told of the others, in the words of each framework.
 *
 * What cannot mislead another framework is always set. The rest is set only for the one that the
 * job names in TRAINYARD_FRAMEWORK. Addresses may be late marks (executor/late.h). */
#pragma once
#include "platform/control/job_plan.h"
#include "platform/executor/late.h"

#define FRAMEWORK_VARIABLE "TRAINYARD_FRAMEWORK"

enum framework { FRAMEWORK_AUTO, FRAMEWORK_NONE, FRAMEWORK_MPI, FRAMEWORK_JAX, FRAMEWORK_DASK };
extern const char *const framework_names[]; /* a NULL follows the last */

enum { POOL_PRIMARY, POOL_WORKERS, POOL_SERVERS, POOL_EVALUATORS };
extern const char *const pool_names[JOB_MAX_POOLS];

/* Where a replica stands in its gang. */
struct seat {
    int counts[JOB_MAX_POOLS], total;
    int position, index; /* in the gang, and in its pool */
    size_t pool;
    struct gang_ports ports;
};

/* `replicas` is the gang's outline. Fails with INVALID_ARGUMENT for an unknown framework. */
MUST_USE bool peers_add_variables(const json_t *spec, const struct replica_plan *replicas,
                                  const struct seat *seat, json_t *variables, struct err *err);
