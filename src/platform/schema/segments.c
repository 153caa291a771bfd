#include "platform/schema/segments.h"

/* Empty, . or .., which a proxy or a file system would take to mean some other path. */
static bool is_nameless(struct slice segment)
{
    size_t dots = 0;
    while (slice_take_prefix(&segment, SLICE(".")) || slice_take_prefix(&segment, SLICE("%2e")) ||
           slice_take_prefix(&segment, SLICE("%2E")))
        dots++;
    return segment.size == 0 && dots <= 2;
}

bool segments_split(const char *path, struct segments *segments)
{
    if (path[0] != '/')
        return false;
    const char *end = path + strlen(path), *colon = strrchr(strrchr(path, '/'), ':');
    segments->verb = slice_between(colon ? colon + 1 : end, end);
    segments->count = 0;

    struct slice rest = slice_between(path + 1, colon ? colon : end);
    if (slice_ends_with(rest, SLICE("/")) || (colon && segments->verb.size == 0))
        return false;
    do {
        struct slice segment = slice_take_until(&rest, '/');
        if (segments->count == MAX_SEGMENTS || is_nameless(segment))
            return false;
        segments->items[segments->count++] = segment;
    } while (rest.size);
    return true;
}
