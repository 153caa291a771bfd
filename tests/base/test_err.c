#include "base/err.h"

#include <errno.h>

#include "support/test.h"

static void test_context_goes_in_front_and_keeps_the_status(void **state)
{
    struct err err;
    errno = ENOSPC;
    assert_false(err_system(&err, "cannot write %s", "weights"));
    assert_false(err_wrap(&err, "saving step %d", 7));
    assert_string_equal(err.message,
                        "saving step 7: cannot write weights: No space left on device");
    assert_string_equal(err_code_name(err.code), "RESOURCE_EXHAUSTED");
    assert_int_equal(err_http_status(err.code), 429);
}

static void test_long_context_never_pushes_out_the_cause(void **state)
{
    for (int width = 900; width < 1100; width++) {
        struct err err;
        errno = ENOENT;
        assert_false(err_system(&err, "opening %0*d", width, 0));
        assert_true(slice_ends_with(slice_of(err.message), SLICE(": No such file or directory")));

        assert_false(err_set(&err, ERR_DATA_LOSS, "the cause"));
        assert_false(err_wrap(&err, "reading %0*d", width, 0));
        assert_true(slice_starts_with(slice_of(err.message), SLICE("reading 000")));
        assert_true(slice_ends_with(slice_of(err.message), SLICE(": the cause")));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_context_goes_in_front_and_keeps_the_status),
        cmocka_unit_test(test_long_context_never_pushes_out_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
