/* draft.h: an object's bytes on their way in. A draft is a file in the staging folder, which is on
 * the buckets' file system but out of every job's sight. A zeroed draft is closed. */
#pragma once
#include "platform/bucket/buckets.h"
#include "platform/bucket/digest.h"

#define DRAFT_PREFIX "draft-" /* of those that a restart clears away */

struct draft {
    struct buckets *store;
    char name[80]; /* "" once the file has become an object */
    int fd;
    uint64_t size, size_at_writeback;
    struct digest digest;
};

MUST_USE bool draft_open(struct draft *draft, struct buckets *store, struct err *err);
void draft_discard(struct draft *draft); /* closes it, and removes what is left of it */

/* Fails with RESOURCE_EXHAUSTED unless the buckets' disk has that much room at the moment. */
MUST_USE bool draft_check_space(const struct buckets *store, uint64_t bytes, struct err *err);

/* Adds all of the bytes or none. */
MUST_USE bool draft_add(struct draft *draft, struct slice bytes, struct err *err);
MUST_USE bool draft_sync(struct draft *draft, struct err *err);
