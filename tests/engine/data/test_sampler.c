/* An epoch visits each row once, in an order that can be taken up at any position. */
#include <sys/mman.h>

#include "base/mem.h"
#include "engine/data/sampler.h"
#include "support/test.h"

#define RECORD_BYTES (32 * KIB) /* so that 2,048 rows fill a window */
#define BLOCK_SHIFT 3
#define MOST_ROWS 5003

/* Less than a block, one window, one row more, and several windows with a short last block. */
static const uint64_t row_counts[] = {1, 5, 2048, 2049, MOST_ROWS};

/* The sampler only advises the kernel about the records, so address space stands in for them. */
static int reserve_records(void **state)
{
    static struct slice file = {.size = MOST_ROWS * RECORD_BYTES};
    file.data = mmap(NULL, file.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *state = &file;
    return file.data == MAP_FAILED;
}

static struct shards shards_of(void **state, uint64_t rows)
{
    return (struct shards){rows, RECORD_BYTES, BLOCK_SHIFT, BLOCK_SHIFT + 10, *state, 1};
}

/* The order of two epochs, taken in batches of `batch`. */
static uint32_t *new_order(const struct shards *shards, bool shuffled, uint64_t seed, size_t batch)
{
    struct err err;
    struct sampler sampler;
    assert_ok(sampler_init(&sampler, shards, shuffled, seed, &err));
    sampler_seek(&sampler, 0, 0);
    uint32_t *order = NEW_ARRAY(uint32_t, 2 * shards->rows + batch);
    for (size_t taken = 0, count; taken < 2 * shards->rows; taken += count) {
        count = sampler_take(&sampler, order + taken, batch);
        assert_int_equal(count, MIN(batch, shards->rows - taken % shards->rows));
    }
    sampler_fini(&sampler);
    return order;
}

static void each_row_comes_once_an_epoch(void **state)
{
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        struct shards shards = shards_of(state, row_counts[i]);
        uint32_t *order = new_order(&shards, true, 1, 100);
        uint8_t *visits = NEW_ARRAY(uint8_t, shards.rows);
        for (size_t j = 0; j < 2 * shards.rows; j++) {
            require(order[j] < shards.rows);
            assert_int_equal(visits[order[j]]++, j / shards.rows);
        }
        free(visits);
        free(order);
    }
}

static size_t count_agreements(const uint32_t *a, const uint32_t *b)
{
    size_t count = 0;
    for (size_t i = 0; i < MOST_ROWS; i++)
        count += a[i] == b[i];
    return count;
}

static void the_order_depends_on_the_seed_and_the_epoch_alone(void **state)
{
    struct shards shards = shards_of(state, MOST_ROWS);
    uint32_t *order = new_order(&shards, true, 1, 100);
    uint32_t *other_batches = new_order(&shards, true, 1, 3000);
    uint32_t *other_seed = new_order(&shards, true, 2, 100);
    uint32_t *unshuffled = new_order(&shards, false, 1, 100);
    assert_int_equal(count_agreements(order, other_batches), MOST_ROWS);
    assert_in_range(count_agreements(order, other_seed), 0, 10);
    assert_in_range(count_agreements(order, order + MOST_ROWS), 0, 10);
    for (size_t i = 0; i < 2 * shards.rows; i++)
        assert_int_equal(unshuffled[i], i % MOST_ROWS);
    free(order);
    free(other_batches);
    free(other_seed);
    free(unshuffled);
}

static void a_sorted_file_is_mixed_from_the_first_batch(void **state)
{
    struct shards shards = shards_of(state, MOST_ROWS);
    uint32_t *order = new_order(&shards, true, 1, 100);
    size_t from_second_half = 0;
    for (size_t i = 0; i < 400; i++)
        from_second_half += order[i] >= MOST_ROWS / 2;
    assert_in_range(from_second_half, 140, 260);
    free(order);
}

static void seeking_equals_having_come_that_far(void **state)
{
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        struct shards shards = shards_of(state, row_counts[i]);
        uint32_t *order = new_order(&shards, true, 1, 100), rows[20];
        struct err err;
        struct sampler sampler;
        assert_ok(sampler_init(&sampler, &shards, true, 1, &err));
        for (uint64_t position = 0; position < shards.rows; position++) {
            uint64_t epoch = position % 2;
            sampler_seek(&sampler, epoch, position);
            size_t count = sampler_take(&sampler, rows, COUNT_OF(rows));
            assert_int_equal(count, MIN(COUNT_OF(rows), shards.rows - position));
            assert_memory_equal(rows, order + epoch * shards.rows + position, count * sizeof *rows);
        }
        sampler_fini(&sampler);
        free(order);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_comes_once_an_epoch),
        cmocka_unit_test(the_order_depends_on_the_seed_and_the_epoch_alone),
        cmocka_unit_test(a_sorted_file_is_mixed_from_the_first_batch),
        cmocka_unit_test(seeking_equals_having_come_that_far),
    };
    return cmocka_run_group_tests(tests, reserve_records, NULL);
}
