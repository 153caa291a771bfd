/* activity.h: whether anything has lately been written below a gs:// folder.
 *
 * No backing is touched, so there only what has passed through the server is known. */
#pragma once
#include "platform/bucket/buckets.h"

#define ACTIVITY_MOST_NAMES 10000

/* It may be called inside a transaction. If there are more names than
 * ACTIVITY_MOST_NAMES, or they cannot be read, it takes it that something has. */
bool activity_since(struct buckets *buckets, const struct project *project, const char *folder_uri,
                    int64_t time_us);

/* When a file last changed, or a folder and the first few things in it; 0 if nothing is there. A
 * pattern counts as the folder before its first wildcard. It is quick enough for a transaction. */
int64_t activity_last_change(struct buckets *buckets, const struct project *project,
                             const char *uri);
