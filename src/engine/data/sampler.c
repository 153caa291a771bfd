#include "engine/data/sampler.h"

#include <assert.h>

#include "base/mem.h"
#include "base/rng.h"

#define WINDOW_MAX_BYTES (64 * MIB)
#define WINDOW_MAX_ROWS (2 * MIB)

bool sampler_init(struct sampler *s, const struct shards *shards, bool shuffled, uint64_t seed,
                  struct err *err)
{
    size_t block_rows = (size_t)1 << shards->block_shift;
    size_t most_rows = MIN(WINDOW_MAX_BYTES / shards->record_bytes, WINDOW_MAX_ROWS);
    size_t most_blocks = MAX(most_rows / block_rows, 1);
    *s = (struct sampler){.shards = shards, .shuffled = shuffled, .seed = seed};
    s->block_count = DIV_CEIL(shards->rows, block_rows);
    s->window_count = DIV_CEIL(s->block_count, most_blocks);
    s->block_order = mem_large(s->block_count, sizeof(uint32_t), "the order of rows", err);
    s->window_rows = mem_large(DIV_CEIL(s->block_count, s->window_count) * block_rows,
                               sizeof(uint32_t), "the order of rows", err);
    return s->block_order && s->window_rows;
}

void sampler_fini(struct sampler *s)
{
    free(s->block_order);
    free(s->window_rows);
}

static struct range blocks_of(const struct sampler *s, size_t window)
{
    assert(s->window_count > 0);
    return range_share(s->block_count, 1, window, s->window_count);
}

static void read_ahead(const struct sampler *s, size_t window)
{
    struct range blocks = blocks_of(s, window);
    for (size_t i = blocks.begin; i < blocks.end; i++)
        shards_read_ahead(s->shards, s->block_order[i]);
}

static void enter_window(struct sampler *s, size_t window)
{
    const struct shards *shards = s->shards;
    struct range blocks = blocks_of(s, window);
    s->window = window;
    s->window_size = s->used = 0;
    for (size_t i = blocks.begin; i < blocks.end; i++) {
        uint64_t first = (uint64_t)s->block_order[i] << shards->block_shift;
        uint64_t end = MIN(first + ((uint64_t)1 << shards->block_shift), shards->rows);
        for (uint64_t row = first; row < end; row++)
            s->window_rows[s->window_size++] = (uint32_t)row;
    }
    if (s->shuffled) {
        struct rng rng = rng_stream(s->seed, RNG_ROW_ORDER, s->epoch * s->window_count + window);
        rng_shuffle(&rng, s->window_rows, s->window_size);
    }
    if (s->window_count > 1)
        shards_release(shards);
    if (window + 1 < s->window_count)
        read_ahead(s, window + 1);
}

void sampler_seek(struct sampler *s, uint64_t epoch, uint64_t position)
{
    s->epoch = epoch;
    for (size_t i = 0; i < s->block_count; i++)
        s->block_order[i] = (uint32_t)i;
    /* The last block may be short. Leaving it last makes a window's start a simple product. */
    struct rng rng = rng_stream(s->seed, RNG_BLOCK_ORDER, epoch);
    if (s->shuffled)
        rng_shuffle(&rng, s->block_order, s->block_count - 1);

    size_t window = 0, block = position >> s->shards->block_shift;
    while (blocks_of(s, window).end <= block)
        window++;
    if (s->window_count > 1)
        read_ahead(s, window);
    enter_window(s, window);
    s->used = position - ((uint64_t)blocks_of(s, window).begin << s->shards->block_shift);
}

size_t sampler_take(struct sampler *s, uint32_t *rows, size_t most)
{
    size_t taken = 0;
    while (taken < most) {
        if (s->used == s->window_size && s->window + 1 < s->window_count)
            enter_window(s, s->window + 1);
        else if (s->used == s->window_size && taken == 0)
            sampler_seek(s, s->epoch + 1, 0);
        else if (s->used == s->window_size)
            break;
        size_t count = MIN(most - taken, s->window_size - s->used);
        memcpy(rows + taken, s->window_rows + s->used, count * sizeof *rows);
        s->used += count;
        taken += count;
    }
    return taken;
}
