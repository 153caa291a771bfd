/* finder.h: what a path, a URI or a pattern (wildcard.h) stands for, alike here and in buckets.
 * `flags` are store_list's. */
#pragma once
#include "storage/store.h"

/* Fills an empty inventory with the file of that name; or else the folder; or else, in order, the
 * files and folders that it matches as a pattern. Fails with NOT_FOUND if there are none. */
MUST_USE bool find_named(const struct store *s, const char *name, unsigned flags,
                         struct inventory *out, struct err *err);

/* Fills an empty inventory with what is in the folder, in order. Its name ends in a slash. */
MUST_USE bool find_inside(const struct store *s, const char *folder, unsigned flags,
                          struct inventory *out, struct err *err);

/* A bucket is a folder, and so is whatever an object's name starts with, up to a slash. */
MUST_USE bool find_is_folder(const struct store *s, const char *name, bool *is_folder,
                             struct err *err);
