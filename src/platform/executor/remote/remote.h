/* remote.h: the executor that runs replicas on a cluster's nodes.
 *
 *     the server                                            a node
 *     control loop --> remote.c --> clerk --> cluster.h ··> trainyard outpost
 *                         |                                     |    `-> the local executor
 *     router ------> switchboard <------- TLS (link.h) ---------'            `-> runner -> the job
 *
 * The cluster only starts outposts. Each dials the server, and runs its replicas with an ordinary
 * local executor, so sandboxes, environments, secrets and probes are as they are on one machine.
 * Outposts listen on nothing that another node can reach, so there is no way round the router.
 *
 * A gang's life:
 *  1. `start` keeps the plan in memory, as it holds secrets, and the clerk asks the cluster for
 *     nodes. After a restart the replicas are ABSENT again, so the control loop brings a new plan.
 *  2. Each outpost takes its post's seat, with its address and its ports. Until all are taken, a
 *     later outpost replaces an earlier one.
 *  3. The seats are synced to disk, and only then do plans go out, with their late marks (late.h)
 *     filled in. No other outpost ever gets a seat in that gang, so no replica runs twice.
 *  4. Outposts mirror logs and statuses into the gang's folder. While the server is away they run
 *     on and dial again, and a log resumes at the size that its mirror has.
 *  5. An outpost leaves once the ends of its replicas are on the server's disk.
 *
 * A replica is ENDED, and lost, when the cluster says so, or when its outpost has been silent for
 * too long although the cluster answers. That bends invariant 3 of executor.h, since its processes
 * may live on. Its credential is dead by then, and its outpost kills it as soon as it is heard.
 *
 * Threads: the control loop's calls touch only memory and the mirror. The clerk talks to the
 * cluster, and each connection has a thread of its own. One lock guards all gangs (gangs.h). */
#pragma once
#include "platform/executor/local.h"

/* All of it must outlast the executor. */
struct remote_settings {
    const json_t *section;              /* `executor` in the configuration; see settings.h */
    const char *folder;                 /* for gangs and the key; made if need be */
    const char *url;                    /* the server's, on loopback */
    const struct local_settings *local; /* what nodes start from */
};

/* Asks the cluster for its nodes, but starts without an answer too. */
MUST_USE struct executor *remote_executor_new(const struct remote_settings *settings,
                                              struct err *err);

/* As local_executor_diagnose. */
json_t *remote_executor_diagnose(const struct remote_settings *settings);
