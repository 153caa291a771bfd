/* checkup.h: what `trainyard doctor` says of Slurm. For each entry of `machines` it runs a small
 * job, which looks at the storage, the server's address and the GPU driver from its node. */
#pragma once
#include "platform/executor/slurm/slurm.h"

json_t *slurm_checkup(struct slurm *s, const char *ticket); /* a new array of findings */
