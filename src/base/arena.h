/* arena.h: many small allocations that are released together. A zeroed arena is ready to use.
 * Running out of memory aborts, so whoever fills an arena from outside input caps `used_bytes`. */
#pragma once
#include <stddef.h>

#include "base/slice.h"

struct arena {
    struct arena_chunk *chunks;
    size_t used_bytes;
};

void arena_fini(struct arena *arena);

void *arena_alloc(struct arena *arena, size_t size); /* zeroed, and aligned for any scalar */
struct slice arena_copy(struct arena *arena, struct slice text); /* the copy ends in a NUL */
