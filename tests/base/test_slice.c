#include "base/slice.h"

#include "support/test.h"

static void test_splitting_keeps_empty_parts(void **state)
{
    struct slice rest = SLICE("a,,b");
    assert_slice_is(slice_take_until(&rest, ','), "a");
    assert_slice_is(slice_take_until(&rest, ','), "");
    assert_slice_is(slice_take_until(&rest, ','), "b");
    assert_int_equal(rest.size, 0);
}

static void test_affixes_and_words(void **state)
{
    struct slice s = SLICE("data.csv.gz");
    assert_false(slice_take_prefix(&s, SLICE("data.csv.gz.")));
    assert_true(slice_take_suffix(&s, SLICE(".gz")) && slice_take_prefix(&s, SLICE("data.")));
    assert_true(slice_is_word(s, "CSV"));
    assert_false(slice_is_word(s, "csv.gz"));
}

static void test_trimming(void **state)
{
    assert_slice_is(slice_trim(SLICE("\t a b\r\n\0")), "a b");
    assert_slice_is(slice_trim(SLICE("  ")), "");
    assert_slice_is(slice_trim(SLICE(" \033[1m")), "\033[1m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_splitting_keeps_empty_parts),
        cmocka_unit_test(test_affixes_and_words),
        cmocka_unit_test(test_trimming),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
