/* catalog.h: which buckets there are. The database decides that, and their folders follow. */
#pragma once
#include "platform/bucket/buckets.h"
#include "platform/bucket/change.h"
#include "platform/bucket/names.h"

struct bucket {
    struct buckets *store;
    int64_t id;
    char name[BUCKET_NAME_MAX + 1];
    struct project project;
    int64_t metageneration, create_time_us, update_time_us;
    bool is_sealed;          /* see sealed.h */
    struct backing *backing; /* or NULL */
    json_t *settings;        /* owned; an object whose meaning is the caller's */
};

void bucket_fini(struct bucket *bucket); /* accepts a zeroed one */

/* Whether its objects are not files. See hosted.h. */
static inline bool bucket_is_hosted(const struct bucket *bucket)
{
    return bucket->backing && bucket->backing->services;
}

static inline struct revision bucket_revision(const struct bucket *bucket)
{
    return (struct revision){bucket->create_time_us, bucket->metageneration};
}

/* These fill a bucket that is zeroed or already filled. The first two fail with NOT_FOUND. */
MUST_USE bool bucket_find(struct buckets *store, const char *name, struct bucket *bucket,
                          struct err *err);
MUST_USE bool bucket_reload(struct txn *t, struct bucket *bucket, struct err *err); /* by its id */
/* Fails with PERMISSION_DENIED too, if the bucket is another project's. */
MUST_USE bool bucket_find_in_project(struct buckets *store, const struct project *project,
                                     struct slice name, struct bucket *bucket, struct err *err);
/* The project's first bucket whose name is `from` or sorts after it, if there is one. */
bool bucket_find_next(struct buckets *store, struct txn *t, int64_t project_number,
                      const char *from, struct bucket *bucket);

/* Fails with ALREADY_EXISTS. Files that are in its folder already become its objects. */
MUST_USE bool bucket_create(struct buckets *store, const struct project *project, const char *name,
                            const json_t *settings, const struct change *change,
                            struct bucket *bucket, struct err *err);

/* Stores the settings of a bucket that was reloaded in `t`, as its next metageneration. */
void bucket_save(struct txn *t, struct bucket *bucket);

/* Fails with FAILED_PRECONDITION unless it is empty, and has no backing. */
MUST_USE bool bucket_delete(struct bucket *bucket, const struct change *change, struct err *err);

/* Where an object lies beneath the bucket's root. With "" it is the bucket's folder and a slash.
 * Not for a hosted bucket, and for another that is backed only after backing_enter. */
int bucket_root(const struct bucket *bucket);
struct path bucket_path(const struct bucket *bucket, const char *name);
