/* provided.h: a bucket that the server makes in a project, for clients to put things in. */
#pragma once
#include "platform/bucket/buckets.h"

/* A new string: the name of the project's bucket that starts with `prefix`. If there is none, it
 * adds one whose name nobody could have taken first. */
json_t *provided_bucket(struct txn *t, int64_t project_number, const char *prefix);

/* Makes the bucket's folder, unless the bucket has gone. Call it outside any transaction, before
 * a client hears the name. */
MUST_USE bool provided_bucket_ready(struct buckets *store, const char *name, struct err *err);
