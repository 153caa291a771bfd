/* gpu_use.h: the GPUs that a workload has now, and how busy they are. Threads: any. */
#pragma once
#include "platform/control/workload.h"

/* If it has any, sets "gpus" in `details`: the executor's gpu_use, each with its "replica". */
void gpu_use_describe(const struct yard *yard, struct txn *t, const struct workload *w,
                      json_t *details);
