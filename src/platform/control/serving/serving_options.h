/* serving_options.h: what a deployment can be told that Google's DeployedModel has no field for.
 *
 * They are stored as the JSON object that the user gave, whose members have the names of the fields
 * below, with those of `tuning` among them. What is absent has its default. */
#pragma once
#include "platform/router/router.h"

#define WARM_UP_MAX_BODIES 32
#define WARM_UP_MAX_BYTES (1 * MIB) /* of all the bodies together */

struct serving_options {
    struct router_tuning tuning; /* 0 where the user has not chosen */
    const json_t *warm_up;       /* an array of request bodies, or NULL */

    /* Each is 0 where the user has not chosen, and the fleet then has its own default. */
    unsigned idle_seconds;       /* read `idle_seconds` of the deployment, which takes this in */
    unsigned scale_up_seconds;   /* for which the load must be high before replicas are added */
    unsigned scale_down_seconds; /* for which it must be low before one goes */
    unsigned queue_target;       /* requests under way or waiting, for each replica */
    unsigned start_seconds;      /* that a replica has to become ready */
    unsigned unhealthy_seconds;  /* for which one may fail its probes before it is replaced */
    unsigned drain_seconds;      /* that a leaving one has to finish its requests */
};

/* `object` may be NULL, and `warm_up` points into it. Fails with INVALID_ARGUMENT, which those of a
 * stored deployment never do. */
MUST_USE bool serving_options_read(const json_t *object, struct serving_options *options,
                                   struct err *err);
