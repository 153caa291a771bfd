/* untar.h: unpacks a tar archive that a user made, in the ustar, pax or GNU format.
 *
 * Only folders, regular files and links are made. Nothing is written through a link, and no member
 * or link leads outside the target. Owners and special permission bits are dropped. */
#pragma once
#include <stdint.h>

#include "base/err.h"

struct untar_limits {
    uint64_t bytes, members;
};

#define UNTAR_LIMITS ((struct untar_limits){8 * (uint64_t)GIB, 200000})

/* Fails with INVALID_ARGUMENT, or RESOURCE_EXHAUSTED at a limit, and may leave some members. */
MUST_USE bool untar(int archive_fd, const char *folder, struct untar_limits limits,
                    struct err *err);
/* The same through gzip, which passes an archive that is not compressed as it is. */
MUST_USE bool untar_gzip(const char *archive, const char *folder, struct err *err);
