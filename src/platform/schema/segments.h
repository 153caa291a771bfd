/* segments.h: the path of a REST request in pieces, each still escaped. */
#pragma once
#include "base/slice.h"

#define MAX_SEGMENTS 32

struct segments {
    struct slice items[MAX_SEGMENTS];
    size_t count;
    struct slice verb; /* what follows the last segment's colon */
};

/* False if the path cannot name a resource. */
bool segments_split(const char *path, struct segments *segments);
