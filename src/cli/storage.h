/* storage.h: what other commands need of a server's buckets. */
#pragma once
#include "cli/remote.h"
#include "storage/store.h"

/* The server's buckets, and the services that the environment sets up. */
struct store storage_open(const struct remote *r);
void storage_close(struct store *store);

bool storage_is_servers(const char *name); /* whether the server can read it where it is */

struct path storage_staging_bucket(const struct remote *r); /* its name; it may not exist yet */

/* Makes the bucket in the remote's project unless it is there, and copies into it all that is in
 * `folder`, if that is not NULL. */
MUST_USE bool storage_fill_bucket(struct remote *r, const char *bucket, const char *folder,
                                  struct err *err);

/* Packs the folder as a .tar.gz, less what git ignores, and uploads it under a name made from its
 * contents, unless the bucket has that already. Appends its gs:// URI to `uri`. */
MUST_USE bool storage_upload_snapshot(struct remote *r, const char *folder, const char *bucket,
                                      struct buf *uri, struct err *err);
