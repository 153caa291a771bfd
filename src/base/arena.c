#include "base/arena.h"

#include <stdalign.h>

#include "base/mem.h"

#define CHUNK_MAX_BYTES (256 * KIB)

struct arena_chunk {
    struct arena_chunk *next;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
};

void arena_fini(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    arena->used_bytes = 0;
}

static void *take(struct arena *arena, size_t size, size_t alignment)
{
    struct arena_chunk *chunk = arena->chunks;
    if (!chunk || ROUND_UP(chunk->used, alignment) + size > chunk->capacity) {
        /* Chunks start small, because a wide table keeps an arena for each column. */
        size_t capacity = MAX(size, CLAMP(arena->used_bytes, 256, CHUNK_MAX_BYTES));
        chunk = mem_new(1, sizeof *chunk + capacity);
        chunk->next = arena->chunks;
        chunk->capacity = capacity;
        arena->chunks = chunk;
    }
    size_t offset = ROUND_UP(chunk->used, alignment);
    chunk->used = offset + size;
    arena->used_bytes += size;
    return chunk->bytes + offset;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    return take(arena, size, alignof(max_align_t));
}

struct slice arena_copy(struct arena *arena, struct slice text)
{
    char *copy = take(arena, text.size + 1, 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    return (struct slice){copy, text.size};
}
