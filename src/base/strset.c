#include "base/strset.h"

#include "base/checksum.h"
#include "base/mem.h"

void strset_fini(struct strset *set)
{
    free(set->items);
    free(set->slots);
    arena_fini(&set->arena);
    *set = (struct strset){0};
}

/* The slot that holds `text`, or the empty one where it belongs. */
static uint32_t *slot_for(const struct strset *set, struct slice text)
{
    for (uint64_t i = checksum_of(text.data, text.size);; i++) {
        uint32_t *slot = &set->slots[i & (set->slot_count - 1)];
        if (*slot == 0 || slice_equal(set->items[*slot - 1], text))
            return slot;
    }
}

uint32_t strset_find(const struct strset *set, struct slice text)
{
    return set->count ? *slot_for(set, text) - 1 : STRSET_NONE;
}

static void grow(struct strset *set)
{
    set->slot_count = MAX(2 * set->slot_count, 16);
    set->items = mem_resize(set->items, set->count, set->slot_count / 2, sizeof *set->items);
    free(set->slots);
    set->slots = NEW_ARRAY(uint32_t, set->slot_count);
    for (uint32_t i = 0; i < set->count; i++)
        *slot_for(set, set->items[i]) = i + 1;
}

uint32_t strset_add(struct strset *set, struct slice text)
{
    if (set->count == set->slot_count / 2)
        grow(set);
    uint32_t *slot = slot_for(set, text);
    if (*slot == 0) {
        set->items[set->count] = arena_copy(&set->arena, text);
        *slot = ++set->count;
    }
    return *slot - 1;
}
