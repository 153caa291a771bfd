#include "base/strset.h"

#include "base/number.h"
#include "support/test.h"

static void test_numbers_stay_put_as_the_set_grows(void **state)
{
    struct strset set = {0};
    assert_int_equal(strset_find(&set, SLICE("")), STRSET_NONE);
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t i = 0; i < 5000; i++)
            assert_int_equal(strset_add(&set, slice_of(number_with_commas(i).text)), i);
    assert_int_equal(set.count, 5000);
    assert_int_equal(strset_find(&set, SLICE("1,234")), 1234);
    assert_int_equal(strset_find(&set, SLICE("1234")), STRSET_NONE);
    assert_string_equal(set.items[4999].data, "4,999");
    strset_fini(&set);
}

static void test_empty_text_and_nul_are_ordinary(void **state)
{
    struct strset set = {0};
    assert_int_equal(strset_add(&set, (struct slice){0}), 0);
    assert_int_equal(strset_add(&set, SLICE("\0")), 1);
    assert_int_equal(strset_add(&set, SLICE("")), 0);
    strset_fini(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_stay_put_as_the_set_grows),
        cmocka_unit_test(test_empty_text_and_nul_are_ordinary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
