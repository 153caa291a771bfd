/* lease.h: on a shared file system, a gang's way to the buckets, which the server can take away.
 *
 *     BUCKETS/.leases/GANG/gcs/BUCKET    an empty folder, on which the replicas mount that bucket
 *                          project       a link to the project's folder, for those with no mounts
 *                          notes/        for its outposts; see outpost/renewal.h
 *
 * Linux detaches a mount whose mount point is removed, in every namespace, and on an NFS client too
 * once that looks again. So with the lease every path under /gcs is gone, whatever the replica is
 * doing and whether or not its node can be reached. (To bind just the checkpoint's folder and
 * rename that away would not do, since a mount moves with its mount point.) */
#pragma once
#include "base/file.h"

#define LEASE_NOTES "notes"

struct path lease_folder(const char *buckets, const char *gang);

/* For the buckets that the project's folder has now. Both are safe to repeat. */
MUST_USE bool lease_grant(const char *project_folder, const char *gang, struct err *err);
MUST_USE bool lease_revoke(const char *buckets, const char *gang, struct err *err);
