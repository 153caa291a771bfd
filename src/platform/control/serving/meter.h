/* meter.h: measures a deployed model's load, from the router's counts and its replicas' CPU time.
 *
 * Threads: the control loop only. */
#pragma once
#include "platform/control/serving/autoscaler.h"
#include "platform/control/serving/replicas.h"

/* The last reading. Start from zeros. */
struct meter {
    double time; /* by clock_seconds; 0 if there has been none */
    double request_seconds;
    uint64_t request_count;
    json_t *cpu_seconds; /* by replica */
};

void meter_fini(struct meter *m); /* it can be used again */

/* The load since the last reading, but for `room`. `cpus` is what one replica has. A replica's CPU
 * time counts only from when it is ready, as loading a model is no sign of demand. */
struct load meter_read(struct meter *m, struct executor *e, struct replica_list replicas,
                       double cpus, const struct model_traffic *traffic);
