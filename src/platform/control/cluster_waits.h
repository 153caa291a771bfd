/* cluster_waits.h: the time between a workload's leaving our queue and its getting a cluster's
 * nodes.
 *
 * It is active meanwhile, and holds its share of the site. But its timeout stands still, its
 * project's past use does not grow, and the cluster's reason shows wherever the queue's would.
 *
 * Threads: any, inside a transaction; only the control loop changes anything. */
#pragma once
#include "platform/control/attempt.h"
#include "platform/control/queue.h"

/* For an attempt that has just been created. */
void cluster_wait_begin(struct txn *t, struct workload *w);
/* Stores the reason, or ends the wait. Returns whether there is a new reason. */
bool cluster_wait_follow(struct txn *t, struct workload *w, const struct attempt *a,
                         const struct gang_news *news);

struct wait_reason cluster_wait_explain(struct txn *t, int64_t workload); /* "" unless it waits */
/* The ids of a project's workloads that wait, the oldest first. */
struct cursor cluster_waits_of(struct txn *t, int64_t project_number);
