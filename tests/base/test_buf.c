#include "base/buf.h"

#include "support/test.h"

static void test_a_buffer_fills_exactly_to_its_limit(void **state)
{
    struct err err;
    struct buf b = BUF_WITH_LIMIT(1000);
    assert_string_equal(buf_string(&b), "");
    for (int i = 0; i < 250; i++)
        buf_printf(&b, "%04d", i);
    assert_ok(buf_check(&b, "the list", &err));
    assert_string_equal(buf_string(&b) + 992, "02480249");

    buf_add_char(&b, 'x');
    assert_int_equal(b.size, 1000);
    assert_fails(buf_check(&b, "the list", &err), ERR_RESOURCE_EXHAUSTED,
                 "the list is over the limit of 1000 bytes");
    buf_fini(&b);
}

static void test_a_failure_lasts_until_the_buffer_is_cleared(void **state)
{
    struct err err;
    struct buf b = BUF_WITH_LIMIT(2 * MIB);
    assert_null(buf_reserve(&b, SIZE_MAX));
    buf_add(&b, SLICE("fits"));
    assert_fails(buf_check(&b, "it", &err), ERR_RESOURCE_EXHAUSTED, "2 MiB");
    buf_clear(&b);
    assert_ok(buf_check(&b, "it", &err));
    buf_fini(&b);
}

static void test_dropping_the_front(void **state)
{
    struct buf b = BUF_WITH_LIMIT(KIB);
    buf_drop_front(&b, 0);
    buf_add(&b, SLICE("head,tail"));
    buf_drop_front(&b, 5);
    assert_slice_is(buf_slice(&b), "tail");
    buf_fini(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_buffer_fills_exactly_to_its_limit),
        cmocka_unit_test(test_a_failure_lasts_until_the_buffer_is_cleared),
        cmocka_unit_test(test_dropping_the_front),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
