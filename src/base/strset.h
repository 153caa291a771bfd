/* strset.h: distinct strings, numbered from 0 in the order they were added.
 * A zeroed set is ready to use. It keeps its own copies, each ending in a NUL. Callers that fill
 * one from outside input cap `count` and `arena.used_bytes`. */
#pragma once
#include <stdint.h>

#include "base/arena.h"

#define STRSET_NONE UINT32_MAX

struct strset {
    struct slice *items;
    uint32_t count;
    uint32_t *slots; /* open addressing; an item's number plus one, or 0 */
    uint32_t slot_count;
    struct arena arena;
};

void strset_fini(struct strset *set);

uint32_t strset_find(const struct strset *set, struct slice text); /* or STRSET_NONE */
uint32_t strset_add(struct strset *set, struct slice text);        /* its number, new or old */
