#include "base/dynlib.h"

#include "support/test.h"

struct maths {
    double (*cube_root)(double);
};

static const struct dynlib maths_library = {
    .title = "Maths",
    .package = "libmaths",
    .sonames = {"libtrainyard-absent.so", "libm.so.6"},
    .variable = {"TRAINYARD_TEST_VARIABLE", "while loading"},
    .symbols = &(const struct dynlib_symbol){"cbrt", offsetof(struct maths, cube_root)},
    .symbol_count = 1,
};

static void test_the_first_name_that_opens_fills_the_table(void **state)
{
    struct err err;
    struct maths maths;
    assert_ok(dynlib_load(&maths_library, &maths, &err));
    assert_true(maths.cube_root(8) == 2);
}

static void test_an_old_library_asks_for_an_upgrade(void **state)
{
    struct err err;
    struct maths maths;
    struct dynlib old = maths_library;
    old.symbols = &(struct dynlib_symbol){"trainyard_absent"};
    assert_fails(dynlib_load(&old, &maths, &err), ERR_FAILED_PRECONDITION,
                 "lacks trainyard_absent; upgrade the package libmaths");
}

static void test_a_missing_library_gives_the_command_and_keeps_the_environment(void **state)
{
    struct err err;
    struct maths maths;
    struct dynlib missing = maths_library;
    const char *name = missing.variable[0];
    missing.sonames[1] = NULL;
    assert_fails(dynlib_load(&missing, &maths, &err), ERR_FAILED_PRECONDITION,
                 "apt-get install libmaths");
    assert_null(getenv(name));

    setenv(name, "the user's", 1);
    assert_false(dynlib_load(&missing, &maths, &err));
    assert_string_equal(getenv(name), "the user's");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_first_name_that_opens_fills_the_table),
        cmocka_unit_test(test_an_old_library_asks_for_an_upgrade),
        cmocka_unit_test(test_a_missing_library_gives_the_command_and_keeps_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
