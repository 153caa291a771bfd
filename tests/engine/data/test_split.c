/* The choice of validation rows is stratified, seeded and fair. */
#include <math.h>

#include "base/mem.h"
#include "engine/data/split.h"
#include "support/test.h"

/* Bit i is set if row i, of 64 in one class, goes to validation. */
static uint64_t choose_among_64(struct split *split)
{
    uint64_t chosen = 0;
    for (unsigned row = 0; row < 64; row++)
        chosen |= (uint64_t)(split_next(split, 0) == SIDE_VALIDATION) << row;
    return chosen;
}

static uint64_t choice_of_seed(uint64_t seed)
{
    struct split split;
    split_init_classes(&split, (uint64_t[]){64}, 1, 0.25, seed);
    uint64_t chosen = choose_among_64(&split);
    split_rewind(&split);
    assert_int_equal(choose_among_64(&split), chosen);
    split_fini(&split);
    return chosen;
}

static void the_seed_alone_decides(void **state)
{
    assert_int_equal(choice_of_seed(1), choice_of_seed(1));
    assert_int_not_equal(choice_of_seed(1), choice_of_seed(2));
}

static void every_row_is_as_likely_to_be_chosen(void **state)
{
    unsigned times[64] = {0};
    for (uint64_t seed = 0; seed < 4000; seed++) {
        uint64_t chosen = choice_of_seed(seed);
        for (unsigned row = 0; row < 64; row++)
            times[row] += (chosen >> row & 1) != 0;
    }
    for (unsigned row = 0; row < 64; row++)
        assert_in_range(times[row], 880, 1120); /* 1000, and the deviation is 27 */
}

static void each_class_gives_its_share_and_keeps_a_row(void **state)
{
    struct rng rng = {1};
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t counts[8], held_out = 0;
        double fraction = 0.05 + 0.45 * rng_uniform(&rng);
        for (size_t i = 0; i < COUNT_OF(counts); i++)
            counts[i] = 3 + rng_below(&rng, i % 2 ? 5 : 500);
        struct split split;
        split_init_classes(&split, counts, COUNT_OF(counts), fraction, trial);
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            uint64_t sides[SIDE_SURPLUS + 1] = {0};
            for (uint64_t row = 0; row < counts[i]; row++)
                sides[split_next(&split, (double)i)]++;
            assert_true(fabs((double)sides[SIDE_VALIDATION] - fraction * (double)counts[i]) <= 1);
            assert_true(sides[SIDE_TRAINING] >= 1);
            assert_int_equal(sides[SIDE_SURPLUS], 0);
            assert_int_equal(split_next(&split, (double)i), SIDE_SURPLUS);
            held_out += sides[SIDE_VALIDATION];
        }
        assert_int_equal(held_out, split.validation_rows);
        split_fini(&split);
    }
}

static void a_class_of_one_row_is_for_training(void **state)
{
    struct split split;
    split_init_classes(&split, (uint64_t[]){1, 99}, 2, 0.9, 0);
    assert_int_equal(split_next(&split, 0), SIDE_TRAINING);
    assert_int_equal(split.validation_rows, 90);
    split_fini(&split);
}

static void each_tenth_of_a_regression_label_gives_its_share(void **state)
{
    enum { ROWS = 200 }; /* few enough for each value to have a bin to itself */
    uint64_t *bins = NEW_ARRAY(uint64_t, LABEL_BINS);
    for (int row = 0; row < ROWS; row++)
        bins[label_bin(row - 50)]++;
    struct split split;
    split_init_values(&split, bins, 0.25, 7);
    unsigned held_out[10] = {0};
    for (int i = 0; i < ROWS; i++) {
        int row = i * 77 % ROWS;
        held_out[row / 20] += split_next(&split, row - 50) == SIDE_VALIDATION;
    }
    for (size_t tenth = 0; tenth < COUNT_OF(held_out); tenth++)
        assert_int_equal(held_out[tenth], 5);
    split_fini(&split);
    free(bins);
}

static void the_size_follows_the_fraction_or_the_rows(void **state)
{
    static const struct {
        uint64_t rows, validation_rows;
        double fraction;
    } cases[] = {
        {300, 60, -1}, {50000, 5000, -1}, {3000000, 100000, -1}, {300, 0, 0}, {300, 1, 0.0001},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct split split;
        split_init_classes(&split, &cases[i].rows, 1, cases[i].fraction, 0);
        assert_int_equal(split.validation_rows, cases[i].validation_rows);
        assert_int_equal(split.training_rows, cases[i].rows - cases[i].validation_rows);
        split_fini(&split);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seed_alone_decides),
        cmocka_unit_test(every_row_is_as_likely_to_be_chosen),
        cmocka_unit_test(each_class_gives_its_share_and_keeps_a_row),
        cmocka_unit_test(a_class_of_one_row_is_for_training),
        cmocka_unit_test(each_tenth_of_a_regression_label_gives_its_share),
        cmocka_unit_test(the_size_follows_the_fraction_or_the_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
