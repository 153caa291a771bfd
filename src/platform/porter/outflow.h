/* outflow.h: makes the buckets agree with what a replica has done to its staged folder.
 *
 * A node can be lost between any two requests, so what is stored must always be a state that the
 * replica could resume from:
 *  1. No file is sent while it is open for writing, except event files and logs, which only grow.
 *  2. Files are sent in the order in which they were finished, so a pointer follows its checkpoint.
 *  3. Objects are removed only after all that has been sent, so an old checkpoint outlasts the
 *     writing of the next.
 *  4. Each write names the version that it replaces. So one that a frozen node had under way cannot
 *     land on a successor's, and a new try needs a credential that is still good. */
#pragma once
#include "platform/porter/errand.h"
#include "platform/porter/manifest.h"

struct outflow {
    const struct errand *errand;
    struct manifest *manifest;
    uint64_t sent_files, sent_bytes;
    uint64_t unseen_count; /* of objects that it wrote over, though they had not been staged */
    struct path first_unseen;
};

/* Once the replica `has_ended`, every file counts as finished. If one is refused, the others are
 * still stored; if one must wait, which is UNAVAILABLE, so do those after it. The replica may be
 * changing the folder meanwhile, and may have planted links in it. */
MUST_USE bool outflow_sync(struct outflow *o, bool has_ended, struct err *err);
