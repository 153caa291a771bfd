/* hosted.h: the objects of a bucket that is backed by S3 or Google's Cloud Storage.
 *
 * The store is the truth, and its version of an object stands in for a file's inode and times. So
 * the same rows remember generations, checksums and attributes, for as long as the version lasts.
 *
 * Each call waits for the store, between backing_enter and backing_leave. Whatever may pass is
 * UNAVAILABLE, and every failure but "no such object" names the store. */
#pragma once
#include "platform/bucket/objects.h"
#include "storage/store.h"

/* Fills in the mark and version of an object whose name is set. Fails with NOT_FOUND. */
MUST_USE bool hosted_find(const struct bucket *bucket, struct object *object, struct err *err);

/* Adds one page, with names as the bucket has them. Takes store_list's flags. */
MUST_USE bool hosted_list(const struct bucket *bucket, const char *prefix, unsigned flags,
                          struct store_page *page, struct inventory *out, struct err *err);
void hosted_describe(const struct item *listed, struct object *object); /* as hosted_find would */

/* record_recall for an object that one of those has filled. */
void hosted_recall(struct txn *t, const struct bucket *bucket, struct object *object);

MUST_USE bool hosted_read(const struct bucket *bucket, const struct object *object, uint64_t offset,
                          uint64_t size, struct sink sink, struct err *err);

/* These two give the object, whose name and size are set, its new mark. Unless the store has the
 * version `replaced` (or that is ANY_VERSION), the first fails with ERR_CONDITION_FAILED. */
MUST_USE bool hosted_put(const struct bucket *bucket, int fd, struct version replaced,
                         struct object *object, struct err *err);
MUST_USE bool hosted_copy(const struct bucket *bucket, const struct object *source,
                          struct object *object, struct err *err);

MUST_USE bool hosted_remove(const struct bucket *bucket, const struct object *object,
                            struct err *err);

MUST_USE bool hosted_check(struct backing *backing, struct err *err); /* see backing_check */
