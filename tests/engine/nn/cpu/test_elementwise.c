/* The kernels other than the product. Each array is longer than the part in use, because ASan does
 * not see a masked load or store. */
#include <float.h>

#include "engine/nn/cpu/kernels.h"
#include "support/floats.h"

#define ROOM 48

static void load_twins(struct kernels *fast, struct kernels *plain)
{
    struct err err;
    assert_ok(kernels_plain(plain, &err));
    if (!kernels_avx2(fast, &err))
        skip();
}

/* Returns the weights, gradients, means and variances, ROOM of each. */
static float *updated(const struct kernels *kernels, enum update_rule rule, struct range range)
{
    float *all = floats_new(&(struct rng){1}, 4 * ROOM);
    struct update op = {rule,
                        all,
                        all + ROOM,
                        all + 2 * ROOM,
                        all + 3 * ROOM,
                        .gradient_scale = 0.7F,
                        .keep = 0.99F,
                        .step_size = 0.1F,
                        .beta1 = 0.9F,
                        .beta2 = 0.99F,
                        .epsilon = 0.01F};
    for (size_t i = 0; i < ROOM; i++)
        op.variance[i] = fabsf(op.variance[i]);
    kernels->update(&op, range);
    return all;
}

static void test_avx2_updates_match_plain(void **state)
{
    struct kernels fast, plain;
    load_twins(&fast, &plain);
    for (enum update_rule rule = UPDATE_ADAMW; rule <= UPDATE_SGD; rule++) {
        for (struct range range = {3, 3}; range.end < ROOM - 8; range.end++) {
            float *actual = updated(&fast, rule, range), *expected = updated(&plain, rule, range);
            for (size_t i = 0; i < 4 * ROOM; i++)
                assert_near(actual[i], expected[i], 1e-6);
            free(actual);
            free(expected);
        }
    }
}

static void test_avx2_sums_match_plain(void **state)
{
    struct kernels fast, plain;
    load_twins(&fast, &plain);
    struct rng rng = {2};
    float *from = floats_new(&rng, ROOM), *actual = floats_new(&rng, ROOM);
    float *expected = floats_copy(actual, ROOM);
    for (size_t count = 0; count < ROOM - 8; count++) {
        assert_near(fast.sum_squares(from + 1, count), plain.sum_squares(from + 1, count), 1e-12);
        fast.add(actual + 3, from + 1, count);
        plain.add(expected + 3, from + 1, count);
        assert_memory_equal(actual, expected, ROOM * sizeof(float));
    }
    assert_true(isfinite(fast.sum_squares(&(float){FLT_MAX}, 1)));
    free(from);
    free(actual);
    free(expected);
}

enum { ONES = 40003 };

static float *dropped_ones(size_t threads, float rate, uint64_t key)
{
    struct rig rig = rig_new(NULL, threads);
    float *values = NEW_ARRAY(float, ONES);
    for (size_t i = 0; i < ONES; i++)
        values[i] = 1;
    rig.backend->dropout(rig.backend, &(struct dropout){ONES, values, values, rate, key});
    rig_free(rig);
    return values;
}

static void test_dropout_drops_its_share_and_keeps_the_mean(void **state)
{
    float *mask = dropped_ones(1, 0.25F, 7), *other = dropped_ones(1, 0.25F, rng_mix(7));
    double sum = 0, zeros = 0, in_both = 0;
    for (size_t i = 0; i < ONES; i++) {
        sum += mask[i];
        zeros += mask[i] == 0;
        in_both += mask[i] == 0 && other[i] == 0;
    }
    assert_near(sum / ONES, 1, 0.015);
    assert_near(zeros / ONES, 0.25, 0.01);
    assert_near(in_both / ONES, 0.25 * 0.25, 0.01);
    free(mask);
    free(other);
}

static void test_a_dropout_mask_does_not_depend_on_the_threads(void **state)
{
    float *one = dropped_ones(1, 0.5F, 7), *many = dropped_ones(3, 0.5F, 7);
    assert_memory_equal(one, many, ONES * sizeof(float));
    free(one);
    free(many);
}

static void test_a_dropout_rate_that_rounds_to_one_drops_nearly_all(void **state)
{
    float *mask = dropped_ones(1, (float)0.999999999, 7);
    size_t kept = 0;
    for (size_t i = 0; i < ONES; i++)
        kept += mask[i] != 0;
    assert_in_range(kept, 0, 5);
    free(mask);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_avx2_updates_match_plain),
        cmocka_unit_test(test_avx2_sums_match_plain),
        cmocka_unit_test(test_dropout_drops_its_share_and_keeps_the_mean),
        cmocka_unit_test(test_a_dropout_mask_does_not_depend_on_the_threads),
        cmocka_unit_test(test_a_dropout_rate_that_rounds_to_one_drops_nearly_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
