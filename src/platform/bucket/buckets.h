/* buckets.h: our own object store, as the rest of the server needs it.
 *
 * Objects are plain files at ROOT/PROJECT/BUCKET/NAME, so a project's folder is its jobs' /gcs. The
 * files are the truth, and the database only remembers things about them. Jobs can plant links, so
 * every path is opened beneath its bucket, following none. A backed bucket (backing.h) has its
 * objects elsewhere, and only an empty folder there.
 *
 * Threads: any but the network loop. */
#pragma once
#include "base/file.h"
#include "platform/bucket/backing.h"
#include "platform/db/projects.h"

struct buckets;

/* Creates `root` if need be, with mode 0700, and clears away what a crash left. Adds the backed
 * buckets, and their projects, if they are new. Borrows `db`, and `backings`, which may be NULL. */
MUST_USE struct buckets *buckets_open(struct db *db, const char *root,
                                      const struct backings *backings, struct err *err);
void buckets_close(struct buckets *buckets); /* accepts NULL */

/* The folder that holds the project's buckets, made if need be, and fit for a job whatever modes
 * an earlier one gave to it or to them. */
MUST_USE bool buckets_project_folder(struct buckets *buckets, const struct project *project,
                                     struct path *folder, struct err *err);

const struct backings *buckets_backings(const struct buckets *buckets);

/* Splits gs://BUCKET/NAME, where the name may be empty, and checks that both could exist here.
 * Fails with INVALID_ARGUMENT. */
MUST_USE bool bucket_uri_parse(const char *uri, struct slice *bucket, struct slice *name,
                               struct err *err);

/* Whether the bucket exists for jobs, which a sealed one does not, and whose it is. */
bool bucket_find_project(struct txn *t, struct slice bucket, struct project *project);

/* Makes the folders of a gs:// URI in the project's bucket, so that a job can write files there.
 * They are not synced, so make them again for each run. In a backed bucket it only checks that they
 * could be written to, since the control loop must not wait. */
MUST_USE bool buckets_make_folder(struct buckets *buckets, const struct project *project,
                                  const char *uri, struct err *err);
/* The same for a thread that may wait. In a backed bucket it leaves a placeholder. */
MUST_USE bool buckets_provide_folder(struct buckets *buckets, const struct project *project,
                                     const char *uri, struct err *err);
