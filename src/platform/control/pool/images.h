/* images.h: the images that a pool keeps ready: those that its options name, and the last few that
 * its jobs have used. Each is pulled by a workload of its own, which asks for no room, and belongs
 * to a resource that no route serves: {"name": "POOL/imagePulls/ID", "image"}.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/pool/record.h"

extern const struct workload_kind image_pull_kind;

void pool_images_name(struct txn *t, const struct pool_record *p); /* as its options now do */
void pool_images_note_use(struct txn *t, const char *pool, const char *image);
void pool_images_pull_again(struct txn *t, const struct pool_record *p);

/* When pool_images_tend next has work, in microseconds since 1970; or INT64_MAX. */
int64_t pool_images_due_us(struct txn *t);
/* Notes the pulls that have ended, and queues those that are due. Call control_wake afterwards. */
MUST_USE bool pool_images_tend(const struct yard *yard, struct txn *t, struct err *err);

/* Cancels the pool's pulls, and drops those that have ended. */
MUST_USE bool pool_images_stop(const struct yard *yard, struct txn *t, const struct pool_record *p,
                               struct err *err);
bool pool_images_are_pulling(struct txn *t, const struct pool_record *p);

/* A new array that says how far each is. Sets `*is_warming` if one has yet to be ready or fail. */
json_t *pool_images_describe(const struct yard *yard, struct txn *t, const struct pool_record *p,
                             bool *is_warming);
