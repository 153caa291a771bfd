/* standbys.h: what the local executor keeps warm for pools. See keep_warm in executor.h.
 * It is all in memory, since standbys end with the server. */
#pragma once
#include "platform/executor/slot.h"

/* Fills in the folders of the gang's project. They may point into the arena. */
typedef bool place_finder(void *context, struct arena *arena, const struct gang_plan *gang,
                          struct replica_places *places, struct err *err);

struct standbys {
    struct slot_site site;
    place_finder *find_places;
    void *context;
    struct supply *supplies;
    double sweep_due; /* at first 0, for what an earlier server has left */
};

void standbys_fini(struct standbys *all);

double standbys_keep(struct standbys *all, const struct warm_plan *plans, size_t count,
                     struct warm_status *statuses);
/* Hears what the standbys have said, and returns whether there was anything. */
bool standbys_listen(struct standbys *all);

/* Starts the replica on a standby of its gang's pool. If it does not, and the pool has standbys, it
 * notes why in the plan. */
bool standbys_offer(struct standbys *all, struct arena *arena, const struct gang_plan *gang,
                    const struct replica_places *places, struct run_plan *replica);
