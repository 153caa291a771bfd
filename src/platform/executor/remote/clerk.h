/* clerk.h: the thread that talks to the cluster. It places gangs and ends them, holds pools' nodes,
 * and decides which outposts are lost. */
#pragma once
#include "platform/executor/remote/errands.h"
#include "platform/executor/remote/gangs.h"
#include "platform/executor/remote/holdings.h"
#include "platform/executor/remote/nodes.h"
#include "platform/executor/remote/settings.h"

struct clerk {
    struct remote_gangs *gangs;
    struct cluster *cluster;
    const struct executor_config *config;
    const char *nodes_file; /* the last survey, for a server that starts without one */

    /* The gangs' lock guards these two. */
    struct nodes nodes;
    struct holdings *holdings; /* NULL until the control loop has said */

    struct errands thread;
    double look_due, survey_due;
    double answering_since; /* the cluster, without a break; infinite while it does not */
    double last_round;
};

/* The first four members must be set. It finds the nodes before it returns. */
MUST_USE bool clerk_start(struct clerk *c, struct err *err);
void clerk_stop(struct clerk *c); /* one that has started */
