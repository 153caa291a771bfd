/* gcs_view.h: works out what a replica has at /gcs.
 *
 * As a rule that is the project's folder. A bucket that this machine lacks lies in a folder of the
 * replica's own, which a porter (runner/portage.h) looks after; on a node with no shared file
 * system they all do. Under a lease (remote/lease.h), each bucket is mounted by itself. */
#pragma once
#include "platform/executor/planner.h"

/* In a lease. */
#define LEASE_MOUNT_POINTS "gcs"
#define LEASE_LINK "project"

/* Sets `bucket_mounts` and `porter`, and may replace `buckets`, in places that are otherwise whole.
 * It makes the folders and links that those need. `cache` is the porters'. */
MUST_USE bool gcs_view_make(struct arena *arena, const struct host *host, const char *cache,
                            const struct replica_plan *replica, struct replica_places *places,
                            struct err *err);
