/* The packages of training against those of serving. */
#include "platform/control/serving/environment.h"
#include "support/messages.h"

/* `expected` is NULL if they cannot be compared. */
static void check(const char *training, const char *serving, const char *expected)
{
    json_t *trained = json_quoted(training), *served = json_quoted(serving);
    json_t *differences = environment_compare(trained, served);
    struct buf words = BUF_WITH_LIMIT(KIB);
    environment_describe(differences, &words);
    assert_int_equal(differences != NULL, expected != NULL);
    assert_slice_is(buf_slice(&words), expected ? expected : "");
    buf_fini(&words);
    json_decref(differences);
    json_decref(served);
    json_decref(trained);
}

static void spellings_of_one_name_or_version_do_not_differ(void **state)
{
    check("{'Scikit_.Learn': '1.5', 'a.b': '2.0.0'}", "{'scikit-learn': '1.5.0', 'A-B': '2'}", "");
    check("{'a': '1.1'}", "{'a': '1.10'}",
          "Other versions than in training: a 1.10 (trained with 1.1).");
}

static void every_difference_is_named_with_the_gravest_first(void **state)
{
    check("{'python': '3.10.4', 'z': '1', 'b': '1', 'a': '1', 'same': '1'}",
          "{'python': '3.11.2', 'z': '2', 'extra': '3', 'same': '1'}",
          "Other versions than in training: python 3.11.2 (trained with 3.10.4), z 2 (trained with "
          "1). Only in training: a 1, b 1. Only in serving: extra 3.");
}

static void what_is_unknown_is_not_a_difference(void **state)
{
    check("{'a': '1'}", "{'a': '1', 'python': '3.11.2', 'extra': '3'}", "");
    check("{'a': '1', 'python': '3.11.2'}", "{'a': '1'}", "");
    check("{}", "{'a': '1'}", NULL);
    check("{'a': '1'}", "null", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_name_or_version_do_not_differ),
        cmocka_unit_test(every_difference_is_named_with_the_gravest_first),
        cmocka_unit_test(what_is_unknown_is_not_a_difference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
