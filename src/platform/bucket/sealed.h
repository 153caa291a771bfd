/* sealed.h: buckets that show files which the server keeps, such as those of models.
 *
 * A sealed bucket is read and listed like any other of its project, and nobody can change it. Its
 * folder is SEALED_ROOT/BUCKET, so it is not under /gcs, and no list of buckets has it. */
#pragma once
#include "platform/bucket/catalog.h"

/* Says where their folders are. Once, before any is read. */
MUST_USE bool buckets_open_sealed(struct buckets *store, const char *root, struct err *err);

struct bucket_name {
    char text[BUCKET_NAME_MAX + 1];
};

/* The project's one sealed bucket, which is made if need be. Its folder is the caller's to make. */
struct bucket_name bucket_ensure_sealed(struct txn *t, const struct project *project);

/* Fails with PERMISSION_DENIED for a sealed one, and for one whose backing is read-only. */
MUST_USE bool bucket_check_writable(const struct bucket *bucket, struct err *err);
