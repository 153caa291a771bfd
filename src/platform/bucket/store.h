/* store.h: what the files of this folder share. Nothing outside it includes this.
 *
 * Locks, in the order they are taken: an upload's, a hold, `folders_lock` or the database's turn.
 */
#pragma once
#include <stdatomic.h>

#include "platform/bucket/buckets.h"
#include "platform/bucket/holds.h"

#define STAGING_FOLDER ".staging" /* no project's id starts with a dot */

struct buckets {
    struct db *db;
    struct path root;
    int root_fd, staging_fd;
    atomic_int sealed_fd;

    struct backings backings; /* borrowed */
    int top_fd; /* of "/": a backing's own descriptor would go stale when it is mounted again */

    struct holds holds;
    /* Held while folders are made, removed or opened for writing, so that none is pruned between
     * its making and its filling. */
    pthread_mutex_t folders_lock;

    pthread_mutex_t uploads_lock;
    struct upload *uploads; /* those in use, and those whose next chunk is expected */

    struct janitor *janitor;
};
