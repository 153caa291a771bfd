/* listing.h: one page of a bucket's objects, in byte order. */
#pragma once
#include "base/arena.h"
#include "platform/bucket/objects.h"

#define LISTING_MAX_ENTRIES 1000
#define LISTING_RESUME_MAX 4000 /* bytes of `resume_at` */

/* Texts that are NULL or empty ask for nothing. */
struct listing_query {
    const char *prefix, *glob;
    /* Names that hold this after the prefix are rolled up, to its end, into one entry. */
    const char *delimiter;
    bool include_trailing_delimiter; /* an object that is just such an entry is listed as well */
    const char *start, *end;         /* start <= name < end */
    const char *resume_at;           /* from the page before */
    size_t max_entries;              /* objects and prefixes together; at least 1 */

    /* Files that jobs wrote are hashed as far as is quick, and the rest go without checksums. With
     * `needs_checksums` all within OBJECT_HASH_LIMIT get them, and the page may end early. */
    bool wants_checksums, needs_checksums;
};

struct listing {
    struct object *objects;
    const char **prefixes;
    size_t object_count, prefix_count;
    const char *resume_at; /* NULL on the last page */
    struct arena arena;
};

/* Fills a zeroed listing, which needs listing_fini whatever the result. */
MUST_USE bool listing_read(const struct bucket *bucket, const struct listing_query *query,
                           struct listing *listing, struct err *err);
void listing_fini(struct listing *listing);
