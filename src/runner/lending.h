/* lending.h: how a job of a server that is root runs as nobody, and still has its own folders.
 *
 * Each such folder is covered with an id-mapped mount of itself, through which its owner appears to
 * be nobody. On disk, files keep the owner that the server expects. It needs Linux 5.12. */
#pragma once
#include "base/err.h"
#include "runner/words.h"

#define NOBODY 65534

/* Lends the sources of the mounts that are to be used as their owner, in a new mount namespace for
 * the calling process. If it fails, nothing is lent. */
MUST_USE bool lending_begin(const struct words *mounts, struct err *err);
