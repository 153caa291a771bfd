#include "base/rng.h"

#include "support/test.h"

/* Splits, weights and stored models all depend on these numbers. */
static void test_the_sequence_is_splitmix64(void **state)
{
    struct rng rng = {0};
    assert_int_equal(rng_next(&rng), 0xe220a8397b1dcdafU);
    assert_int_equal(rng_next(&rng), 0x6e789e6aa1b965f4U);
}

static void test_each_part_of_a_streams_name_counts(void **state)
{
    uint64_t first = rng_stream(1, RNG_SPLIT, 1).state;
    assert_int_not_equal(rng_stream(2, RNG_SPLIT, 1).state, first);
    assert_int_not_equal(rng_stream(1, RNG_WEIGHTS, 1).state, first);
    assert_int_not_equal(rng_stream(1, RNG_SPLIT, 2).state, first);
    assert_int_not_equal(rng_stream(2, RNG_SPLIT, 0).state, first);
}

static void test_every_order_of_a_shuffle_is_as_likely(void **state)
{
    struct rng rng = {1};
    unsigned counts[3][3] = {0};
    for (int round = 0; round < 60000; round++) {
        uint32_t items[] = {0, 1, 2};
        rng_shuffle(&rng, items, 3);
        counts[items[0]][items[1]]++;
    }
    for (size_t first = 0; first < 3; first++)
        for (size_t step = 1; step < 3; step++)
            assert_in_range(counts[first][(first + step) % 3], 9600, 10400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_sequence_is_splitmix64),
        cmocka_unit_test(test_each_part_of_a_streams_name_counts),
        cmocka_unit_test(test_every_order_of_a_shuffle_is_as_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
