/* logs_search.h: a page of log lines (logs.h), as Cloud Logging's entries.
 *
 * Entries are in order of timestamp, and then of insertId. An insertId has a fixed width, rises
 * with every line that is added, and is never used twice.
 *
 * Invariant: the pages of one search hold only the lines that were there at its first. So whoever
 * reads them all, and then asks for insertId>"THE GREATEST", misses no line, whatever its time. */
#pragma once
#include "platform/db/projects.h"
#include "platform/db/resources_list.h"

struct log_search {
    const struct project *projects;
    size_t project_count;
    const char *filter; /* in Logging's query language */
    bool is_newest_first;
    const json_t *after; /* the `next` of the page before, or NULL; may come from a stranger */
    size_t max_count, max_bytes; /* a page has at least one entry, however large */
};

/* The items are LogEntry messages in canonical form. Fails with INVALID_ARGUMENT. */
MUST_USE bool logs_search(struct txn *t, const struct log_search *search, struct page *page,
                          struct err *err);
