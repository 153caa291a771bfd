/* wildcard.h: patterns as `gcloud storage` has them.
 *
 *   ?  one character but a slash     [a-c] [!a-c]  one that is in the class, or is not
 *   *  any run of those              **            any run at all; before a slash, even no folder
 *
 * A match takes time in proportion to the pattern's length times the name's. */
#pragma once
#include "base/slice.h"

/* The length of what comes before the first wildcard: all of it, if there is none. */
static inline size_t wildcard_offset(const char *pattern)
{
    return strcspn(pattern, "*?[");
}

static inline bool has_wildcard(const char *text)
{
    return text[wildcard_offset(text)] != '\0';
}

/* How many levels a match can lie below the last folder that the pattern spells out. */
size_t wildcard_depth(const char *pattern);

bool wildcard_matches(const char *pattern, struct slice name);
