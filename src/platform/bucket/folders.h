/* folders.h: the folders of projects, of buckets, and of the slashes in objects' names.
 *
 * A project's folder is read-only between our own changes, so that a job's write to /gcs/TYPO/
 * fails rather than landing where no API call would find it.
 *
 * A folder that we make only to hold an object has the sticky bit, which otherwise means nothing
 * in a folder with one writer. Only those are pruned once empty. One that a job made, or was
 * promised, stays, since the job may be about to write there; while empty, no listing shows it.
 *
 * Threads: any. These take `folders_lock` themselves: the backing's, if there is one. */
#pragma once
#include "platform/bucket/catalog.h"

/* Makes the project's folder and, unless `bucket` is NULL, that bucket's, durably. */
MUST_USE bool folders_make_bucket(struct buckets *store, const char *project_id, const char *bucket,
                                  struct err *err);
/* Undoes a job's chmod of the project's buckets, where it shut their owner out. */
void folders_restore_modes(struct buckets *store, const char *project_id);
/* With the empty folders, links and special files in it. */
MUST_USE bool folders_remove_bucket(const struct bucket *bucket, struct err *err);

/* Whether any file or placeholder lies in the folder, whose name is "" or ends in a slash. */
bool folders_in_use(struct txn *t, const struct bucket *bucket, const char *folder);

/* Fails with INVALID_ARGUMENT if the name cannot be held beside what is there. */
MUST_USE bool folders_check_way(struct txn *t, const struct bucket *bucket, const char *name,
                                struct err *err);

/* Makes a folder that is never pruned, and syncs nothing. `folder` ends in a slash. */
MUST_USE bool folders_keep(const struct bucket *bucket, const char *folder, struct err *err);

/* Gives the file `from_name` in the folder `from` an object's name, making folders and clearing
 * away an empty one. Unless `may_replace`, an object there is ERR_CONDITION_FAILED. */
MUST_USE bool folders_place(const struct bucket *bucket, int from, const char *from_name,
                            const char *name, bool may_replace, struct err *err);

/* Makes it durable that the name has come or gone. */
MUST_USE bool folders_sync(const struct bucket *bucket, const char *name, struct err *err);

/* Prunes the folders that led to a name which has gone, and a placeholder's own. */
void folders_prune(const struct bucket *bucket, const char *name);
