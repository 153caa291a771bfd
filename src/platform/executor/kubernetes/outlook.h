/* outlook.h: what a gang's Jobs and pods say has become of it. It asks nobody and keeps nothing,
 * so it is the same after a restart. */
#pragma once
#include "platform/executor/remote/cluster.h"

/* Where more can be learnt. These point into the objects. */
struct lead {
    const char *subject;   /* the name of the pod or Job whose events would tell; or NULL */
    const char *container; /* of that pod, if its log would */
};

struct outlook_times {
    int64_t now_us;
    double gang_seconds; /* for which a gang may hold some nodes and wait for others; 0 for ever */
};

/* `jobs` and `pods` are arrays, and may be NULL. */
struct lead outlook_of_gang(const json_t *jobs, const json_t *pods, struct outlook_times times,
                            struct sighting *sighting);
