/* mem.h: zeroed allocation. Release everything with free().
 *
 * mem_new and mem_resize abort when memory runs out, so they are for sizes that are fixed or that
 * a small limit has already bounded. What grows with a user's data comes from mem_large. */
#pragma once
#include <stddef.h>
#include <stdlib.h>

#include "base/err.h"

#define NEW(type) ((type *)mem_new(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)mem_new(count, sizeof(type)))

__attribute__((returns_nonnull)) void *mem_new(size_t count, size_t size);
/* Elements past `old_count` are zeroed. */
__attribute__((returns_nonnull)) void *mem_resize(void *array, size_t old_count, size_t new_count,
                                                  size_t size);
__attribute__((returns_nonnull)) char *mem_copy_string(const char *text);

/* Aligned to a cache line, and on huge pages when it is large enough to gain from them.
 * Returns NULL with RESOURCE_EXHAUSTED, naming `purpose`. */
MUST_USE void *mem_large(size_t count, size_t size, const char *purpose, struct err *err);
