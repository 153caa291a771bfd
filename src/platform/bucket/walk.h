/* walk.h: a bucket's files and folders, in the byte order of their names as objects.
 *
 * A folder's name ends in a slash, so it sorts just before what is in it, and a walk in depth is in
 * order. Only folders that can hold a wanted name are read, in bounded memory however large they
 * are. Links, special files and names that no object can have are passed over.
 *
 * In a hosted bucket it visits each object under the prefix, whatever `from` and `end` are. */
#pragma once
#include "platform/bucket/catalog.h"

struct walk {
    const struct bucket *bucket;
    const char *prefix;
    const char *end;                /* the first name that is not wanted, or NULL */
    char from[OBJECT_NAME_MAX + 2]; /* the first that is */

    /* May call walk_skip, and set `is_over`. Returning false fails the walk. */
    bool (*visit)(void *context, const char *name, struct err *err);
    void *context;
    bool is_over;
};

MUST_USE bool walk_run(struct walk *walk, struct err *err);

void walk_skip(struct walk *walk, struct slice prefix); /* all names that start with it */
