/* backing.h: where a bucket's objects are kept, if not among the server's own.
 *
 * A backing is a folder, as on NFS, whose files are treated like any bucket's; or a place in S3 or
 * Google's Cloud Storage, whose objects are "hosted" (hosted.h). Only the configuration names one.
 *
 * Either may stop answering. So nothing touches one from the control loop or in a write
 * transaction, and only BACKING_MOST_CALLERS threads can be waiting for it.
 *
 * Threads: any. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "base/json.h"

#define BACKING_MOST_CALLERS 64

/* A file on its way into a folder has such a name, at the top. No listing shows it. */
#define BACKING_ARRIVAL_PREFIX ".trainyard-upload-"

struct backing {
    const char *bucket, *project;
    const char *place;    /* a URI or a path, without a slash at the end */
    const char *key_file; /* or NULL */
    bool is_read_only;
    atomic_uint callers;

    /* If it is hosted. */
    struct services *services;
    _Atomic double hurried_until; /* by clock_seconds */

    /* If it is a folder. */
    char *_Atomic real_folder; /* without links; known once backing_enter has succeeded */
    pthread_mutex_t folders_lock;
};

struct backings {
    struct backing *items;
    size_t count;
};

/* Reads the `backed_buckets` section, which may be NULL, and touches no backing. Borrows both
 * arguments. Fills zeroed backings, which need finishing whatever the result. */
MUST_USE bool backings_init(struct backings *all, const json_t *section,
                            const char *default_project, struct err *err);
void backings_fini(struct backings *all);

struct backing *backings_find(const struct backings *all, struct slice bucket); /* or NULL */

/* A new object for gang_plan.backed_buckets, or NULL if the project has none. */
json_t *backings_for_jobs(const struct backings *all, const char *project_id);

/* These go round whatever may wait for the backing, and do nothing if that is NULL. Entering fails
 * with UNAVAILABLE if too many wait already, or its folder is not there. Leaving returns `ok`. */
MUST_USE bool backing_enter(struct backing *backing, struct err *err);
bool backing_leave(struct backing *backing, bool ok);

/* Puts the bucket and its place in front of the message. Returns false. */
bool backing_blame(const struct backing *backing, struct err *err);

/* For `trainyard doctor`: whether it can be listed and, unless it is read-only, written to. */
MUST_USE bool backing_check(struct backing *backing, struct err *err);
