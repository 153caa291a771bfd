/* ancestry.h: what lies upstream and downstream of a thing, across a project's metadata stores.
 *
 * Unlike Google's queries it follows events one way at a time, so it shows no siblings. Artifacts
 * that stand for the same resource count as one.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/db/db.h"

#define ANCESTRY_MAX_NODES 2000

/* `of` is a gs:// URI, or the name of a resource or a node in the project. `max_hops` counts
 * events, and 0 is no limit. Returns a new {"nodes", "edges", "isTruncated"}, as docs/lineage.md
 * has it. */
MUST_USE json_t *ancestry_of(struct txn *t, int64_t project_number, const char *of,
                             int64_t max_hops, struct err *err);
