#include "support/floats.h"
#include "tune/points.h"

static const double sizes[] = {16, 32, 1024};

static bool check_one(struct tune_parameter p, struct err *err)
{
    p.name = "rate";
    return tune_space_check(&(struct tune_space){&p, 1}, err);
}

static void test_a_bad_parameter_is_refused_by_name(void **state)
{
    const struct {
        struct tune_parameter parameter;
        const char *words;
    } cases[] = {
        {{.low = 0, .high = 1, .scale = TUNE_LOG}, "\"rate\": a log scale needs values above zero"},
        {{.low = -5, .high = -1, .scale = TUNE_REVERSE_LOG}, "not their exponents"},
        {{.low = 2, .high = 1}, "its minimum, 2, is above its maximum, 1"},
        {{.low = 0, .high = INFINITY}, "finite"},
        {{.low = NAN, .high = 1}, "finite"},
        {{.type = TUNE_INTEGER, .low = 0.5, .high = 2}, "whole numbers"},
        {{.type = TUNE_INTEGER, .high = 0x1p62}, "must lie between"},
        {{.type = TUNE_CATEGORICAL}, "at least one value"},
        {{.type = TUNE_DISCRETE, .values = (double[]){1, 1}, .value_count = 2}, "must increase"},
        {{.high = 1, .has_default = true, .default_value = 2}, "its default, 2,"},
        {{.high = 1, .parent_values = sizes, .parent_value_count = 1}, "come before it"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(check_one(cases[i].parameter, &err), ERR_INVALID_ARGUMENT, cases[i].words);
    assert_ok(check_one((struct tune_parameter){.low = 3, .high = 3}, &err));
    assert_fails(tune_space_check(&(struct tune_space){0}, &err), ERR_INVALID_ARGUMENT, "from 1");
}

static void test_a_condition_must_be_possible(void **state)
{
    struct tune_parameter all[] = {
        {"layers", TUNE_INTEGER, .low = 1, .high = 3},
        {"width", .high = 1, .parent_values = (double[]){4}, .parent_value_count = 1},
    };
    struct err err;
    struct tune_space space = {all, 2};
    assert_fails(tune_space_check(&space, &err), ERR_INVALID_ARGUMENT, "\"layers\" being 4");
    all[0].high = 4;
    assert_ok(tune_space_check(&space, &err));
    all[0].type = TUNE_DOUBLE;
    assert_fails(tune_space_check(&space, &err), ERR_INVALID_ARGUMENT, "which is a double");
}

static void test_decades_weigh_the_same(void **state)
{
    const struct tune_parameter all[] = {
        {.scale = TUNE_LOG, .low = 1, .high = 1000},
        {.type = TUNE_INTEGER, .scale = TUNE_LOG, .low = 1, .high = 999},
        {.scale = TUNE_REVERSE_LOG, .low = 1, .high = 1000},
    };
    for (const struct tune_parameter *p = all; p < all + COUNT_OF(all); p++) {
        int counts[3] = {0};
        for (int i = 0; i < 3000; i++) {
            double value = value_at_share(p, (i + 0.5) / 3000);
            value = p->scale == TUNE_LOG ? value : 1001 - value;
            counts[(value >= 10) + (value >= 100)]++;
        }
        for (size_t decade = 0; decade < 3; decade++)
            assert_int_equal(counts[decade], 1000);
    }
}

static void test_rounding_never_leaves_the_range(void **state)
{
    const struct tune_parameter ranges[] = {
        {.low = 1e-5, .high = 0.3},
        {.low = 0.1, .high = 0.1},
        {.low = 5e-324, .high = 1.7e308},
        {.low = 1, .high = 1 + 0x1p-52},
        {.type = TUNE_INTEGER, .low = 1, .high = 7},
        {.type = TUNE_INTEGER, .low = 3, .high = TUNE_MAX_INTEGER - 1},
        {.type = TUNE_DISCRETE, .values = sizes, .value_count = 3},
        {.type = TUNE_DISCRETE, .values = sizes, .value_count = 1},
    };
    const double places[] = {-1, 0, 1e-300, 1e-16, 0.3, 0.5, 1 - 1e-16, 1, 2};
    for (size_t i = 0; i < 3 * COUNT_OF(ranges); i++) {
        struct tune_parameter p = ranges[i / 3];
        p.scale = (enum tune_scale)(i % 3);
        for (size_t j = 0; j < COUNT_OF(places); j++) {
            double value = value_near(&p, places[j]), place = place_of(&p, value);
            require(tune_parameter_holds(&p, value));
            require(place >= 0 && place <= 1);
        }
    }
    struct tune_parameter widest = {.low = -1.7e308, .high = 1.7e308};
    assert_near(value_near(&widest, 0.75), 0.85e308, 1e293);
}

static void test_a_value_comes_back_from_its_place(void **state)
{
    for (enum tune_scale scale = TUNE_LINEAR; scale <= TUNE_REVERSE_LOG; scale++) {
        struct tune_parameter whole = {.type = TUNE_INTEGER, scale, .low = 2, .high = 500};
        for (int value = 2; value <= 500; value++)
            assert_near(value_near(&whole, place_of(&whole, value)), value, 0);
        struct tune_parameter listed = {
            .type = TUNE_DISCRETE, scale, .values = sizes, .value_count = 3};
        for (size_t i = 0; i < 3; i++)
            assert_near(value_near(&listed, place_of(&listed, sizes[i])), sizes[i], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bad_parameter_is_refused_by_name),
        cmocka_unit_test(test_a_condition_must_be_possible),
        cmocka_unit_test(test_decades_weigh_the_same),
        cmocka_unit_test(test_rounding_never_leaves_the_range),
        cmocka_unit_test(test_a_value_comes_back_from_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
