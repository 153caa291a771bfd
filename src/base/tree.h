/* tree.h: removing a folder that other people's programs have filled. */
#pragma once
#include "base/err.h"

/* Removes `path` and all below it, however deep and whatever its modes. It follows no link, and
 * enters no other file system. A path that does not exist is no failure. */
MUST_USE bool tree_remove(const char *path, struct err *err);
