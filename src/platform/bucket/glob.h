/* glob.h: the patterns of Cloud Storage's matchGlob.
 *
 *   ?  one character but a slash      *   any run of those      [a-c] [!a-c] [^a-c]  a class
 *   \c  c itself                      **  any run at all        {a,b}  either pattern
 *
 * Two stars and a slash, at the start or after a slash, also match no folder at all. Matching never
 * backtracks: it takes time in proportion to the pattern's length times the name's. */
#pragma once
#include "base/err.h"
#include "base/slice.h"

#define GLOB_MAX_BYTES 1024

MUST_USE bool glob_check(struct slice pattern, struct err *err); /* INVALID_ARGUMENT */

/* For a pattern that has passed, and UTF-8 of up to OBJECT_NAME_MAX bytes. */
bool glob_matches(struct slice pattern, struct slice name);

struct slice glob_literal_prefix(struct slice pattern); /* with which every match starts */
