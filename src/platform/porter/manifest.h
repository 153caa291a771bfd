/* manifest.h: for each staged file, the object that it was last the same as. A zeroed one is empty.
 */
#pragma once
#include <sys/stat.h>

#include "base/strset.h"
#include "storage/inventory.h"

struct twin {
    struct version version; /* NO_VERSION if there is no such object */
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct manifest {
    struct strset uris;
    struct twin *twins; /* for each of those */
};

void manifest_fini(struct manifest *m);
/* It is added if need be, and stays good until another is. */
struct twin *manifest_twin(struct manifest *m, const char *uri);

struct twin twin_of(struct version version, const struct stat *file);
bool twin_matches(const struct twin *t, const struct stat *file);
