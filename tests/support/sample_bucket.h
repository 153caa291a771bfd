/* sample_bucket.h: a real store in the scratch folder, with one bucket. These abort if they fail.
 */
#pragma once
#include "platform/bucket/writes.h"

struct sample_bucket {
    struct db *db;
    struct buckets *store;
    struct bucket bucket;
    struct backings backings; /* none, unless a test fills them and restarts */
};

/* As cmocka's setup and teardown. The state is a `struct sample_bucket`. */
int sample_bucket_open(void **state);
int sample_bucket_close(void **state);

void sample_bucket_restart(struct sample_bucket *s);

struct path sample_bucket_path(const char *name);                 /* as a job sees it */
void sample_bucket_write(const char *name, const char *contents); /* as a job, making folders */

/* Uploads, with `contents` as the attribute "note" too. `change` may be NULL. */
MUST_USE bool sample_bucket_put(const struct sample_bucket *s, const char *name,
                                const char *contents, const struct change *change, struct err *err);
