/* allocations.h: counts calls to the allocator, on every thread, through the sanitizer's hooks. */
#pragma once
#include <stddef.h>

/* How many there have been since the first call of this function. */
size_t allocations_so_far(void);
