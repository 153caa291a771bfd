/* content.h: a fingerprint of what lies at a URI in a project's buckets.
 *
 * That is the file of that name, all in the folder of that name, and the files that add an ending
 * to it, since programs often write to `artifact.path + ".csv"`. With a wildcard it is all that
 * starts with what comes before it. Only the names below the URI count, so a copy is alike.
 *
 * Threads: chores, with no transaction open. */
#pragma once
#include <stdatomic.h>

#include "platform/bucket/buckets.h"

#define CONTENT_MAX_FILES 100000
#define CONTENT_GLANCE_BYTES (256 * MIB)

struct content_reader {
    struct buckets *buckets;
    const struct project *project;
    const atomic_bool *is_stopping;
};

struct fingerprint {
    char text[33]; /* "" if there is no file, or the URI is not in one of the project's buckets */
};

struct fingerprint fingerprint_of(struct slice bytes);

/* `uri` may be a path under /gcs too. Fails with OUT_OF_RANGE past the limit. */
MUST_USE bool content_read(const struct content_reader *reader, const char *uri,
                           struct fingerprint *fingerprint, struct err *err);
/* The same, but more than CONTENT_GLANCE_BYTES in all is not read, and goes by its generations. So
 * it may differ though the bytes do not. */
MUST_USE bool content_glance(const struct content_reader *reader, const char *uri,
                             struct fingerprint *fingerprint, struct err *err);
