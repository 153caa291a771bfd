/* crew.h: one deployed model, and the replicas that the fleet keeps for it.
 *
 * Invariants:
 *  1. A replica is stopped only once the router has drained it, or its time to drain is up.
 *  2. A ready replica of an older generation leaves only when a new one is ready in its place.
 *  3. All of a crew can be lost: it starts again from the replicas that are stored.
 *
 * Threads: the control loop only. */
#pragma once
#include "platform/control/serving/meter.h"
#include "platform/control/serving/model_plan.h"
#include "platform/control/serving/replica_failure.h"
#include "platform/control/serving/serving_options.h"

/* The run of failures since a replica last stayed up. */
struct setbacks {
    unsigned count;
    int64_t last_us, retry_us;
    struct err why; /* of the last */
};

struct crew {
    const char *endpoint; /* borrowed */
    char id[24];

    /* As crew_load last found them. */
    int wish_count; /* of the deployment; or -1 before the first load */
    struct deployment deployment;
    struct model_version version;
    struct model_routes routes;
    struct serving_options options; /* with the defaults filled in */
    struct scaling_rules rules;
    struct replica_list replicas;

    struct autoscaler scaler;
    struct meter meter;
    struct setbacks setbacks;
    int64_t since_us;  /* when this server first saw it */
    double drain_time; /* when it was first seen to be draining, by clock_seconds; or 0 */
    bool has_scaled;   /* and the timeline does not say so yet */
    bool has_told_of_wait;
    double due; /* for crew_tend, by clock_seconds */
    bool is_gone;
};

struct crew *crew_new(const char *endpoint, const char *id);
void crew_free(struct crew *crew); /* accepts NULL */

MUST_USE bool crew_load(const struct yard *yard, struct txn *t, struct crew *crew, struct err *err);
/* The same, but for its replicas. */
MUST_USE bool crew_load_wish(const struct yard *yard, struct txn *t, struct crew *crew,
                             struct err *err);

/* Looks at the replicas and the load, and returns whether it needs tending. It writes nothing. */
bool crew_review(const struct yard *yard, struct txn *t, struct crew *crew);
/* Lets the autoscaler see the present state. */
void crew_scale(const struct yard *yard, struct txn *t, struct crew *crew);
double crew_due(const struct crew *crew); /* for crew_review, by clock_seconds */

bool crew_is_pending(const struct crew *crew); /* an operation waits for new replicas */
bool crew_is_leaving(const struct crew *crew);
unsigned crew_ready_count(const struct crew *crew);
