#include "base/buf.h"
#include "platform/control/kfp/expression.h"
#include "support/messages.h"

#define P(name) "inputs.parameter_values['" name "']"

static int set_up(void **state)
{
    *state = json_quoted("{'n': 10, 'rate': 0.1, 'coin': 'heads', 'on': true, 'none': null, "
                         "'text': 'a\\u0027\\\\\\n\\u00e9', 'list': [1, {'k': 2}]}");
    return 0;
}

static int tear_down(void **state)
{
    json_decref(*state);
    return 0;
}

static void conditions_give_what_python_would(void **state)
{
    static const struct {
        const char *text;
        bool holds;
    } cases[] = {
        {"int(" P("n") ") > 9", true},
        {"int(" P("n") ") > 10", false},
        {"int(" P("n") ") >= 10", true},
        {"int(" P("n") ") <= -1", false},
        {"double(int(" P("n") ")) < 10.5", true},
        {P("rate") " == 0.1", true},
        {P("rate") " > 1e-05", true},
        {P("rate") " != double(0)", true},
        {"int(-1.9) == -1", true},
        {P("coin") " == 'heads'", true},
        {P("coin") " < 'headstand'", true},
        {P("text") " == \"a'\\\\\\n\\u00e9\"", true},
        {P("on") " == true", true},
        {"!(" P("on") " == false) && " P("coin") " != 'tails'", true},
        {"!(" P("on") " == true) && !(1 == 2) && 1 == 1", false},
        {"false && false || true", true},
        {"true || false && false", true},
        {"(true || false) && false", false},
        {"false && 1 || true && false", false},
        {P("none") " == 'x'", false},
        {P("none") " == null", true},
        {P("list") "[1].k == size(" P("list") ")", true},
        {"size(" P("text") ") == 5 && string(" P("rate") ") == '0.1'", true},
        {"inputs.parameters['n'].int_value == 10", true},
        /* As the compiler writes a comparison with a field of a loop's item. */
        {P("n") " > '5'", true},
        {P("on") " == 'true'", true},
        {P("n") " == 'ten'", false},
        {"'10' > '5'", false},
        /* What is decided is not looked at. */
        {P("none") " != null && " P("none") " > 1", false},
        {"true || " P("list") "[7] == 1", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        bool holds;
        assert_ok(expression_check_test(cases[i].text, *state, &err));
        assert_ok(expression_test(cases[i].text, *state, &holds, &err));
        if (holds != cases[i].holds)
            fail_with("%s", cases[i].text);
    }
}

static void bad_text_is_refused_before_there_are_values(void **state)
{
    static const char *const cases[][2] = {
        {"", "column 1 of ``: expected a value"},
        {"1 = 1", "column 3"},
        {"1 < 2 < 3", "expected a comparison, && or ||"},
        {"(true", "expected )"},
        {"'open == 1", "a closing quote"},
        {"'\\q' == ''", "an escape"},
        {"'\\u12' == ''", "an escape"},
        {"1e999 > 1", "a finite number"},
        {"int 3", "expected ("},
        {"max(1) > 0", "\"max\" is not known"},
        {P("m") " > 1", "no member \"m\""},
        {P("on") " && " P("m"), "no member \"m\""},
        {"inputs.artifacts['a'] == 1", "no member \"artifacts\""},
        {"3", "neither true nor false"},
        {"true && 3", "3 is neither true nor false"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_fails(expression_check_test(cases[i][0], *state, &err), ERR_INVALID_ARGUMENT,
                     cases[i][1]);
    }
}

static void values_that_do_not_fit_fail_the_test(void **state)
{
    static const char *const cases[][2] = {
        {P("none") " > 1", "null and 1 have no order"},
        {P("coin") " > 1", "\"heads\" and 1 have no order"},
        {"int(" P("coin") ") == 1", "is not a finite number"},
        {P("list") "[-1] == 1", "no element -1"},
        {"!" P("n"), "10 is neither true nor false"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        bool holds;
        assert_ok(expression_check_test(cases[i][0], *state, &err));
        assert_fails(expression_test(cases[i][0], *state, &holds, &err), ERR_INVALID_ARGUMENT,
                     cases[i][1]);
    }
}

static void a_selector_reads_a_value_or_its_text(void **state)
{
    struct err err;
    const char *selector = "parseJson(string_value)[\"n\"]";
    json_t *text = json_string("{\"n\": 10}"), *items[] = {*state, text};
    assert_ok(expression_check_select(selector, &err));
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        json_t *selected = expression_select(selector, items[i], &err);
        assert_int_equal(json_integer_value(selected), 10);
        json_decref(selected);
    }
    assert_fails(expression_select(selector, json_object_get(*state, "coin"), &err),
                 ERR_INVALID_ARGUMENT, "\"heads\" is not JSON");
    assert_fails(expression_check_select("parseJson(value)", &err), ERR_INVALID_ARGUMENT,
                 "\"value\" is not known");
    json_decref(text);
}

static bool check_repeated(const char *part, size_t times, const json_t *names, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(MIB);
    while (times--)
        buf_add(&text, slice_of(part));
    buf_add(&text, SLICE("true"));
    bool ok = expression_check_test(buf_string(&text), names, err);
    buf_fini(&text);
    return ok;
}

static void depth_and_length_are_limited(void **state)
{
    struct err err;
    assert_ok(check_repeated("!", EXPRESSION_MAX_DEPTH - 1, *state, &err));
    assert_ok(check_repeated("true && ", 8000, *state, &err));
    assert_fails(check_repeated("!", EXPRESSION_MAX_DEPTH, *state, &err), ERR_INVALID_ARGUMENT,
                 "nests");
    assert_fails(check_repeated("(", 60000, *state, &err), ERR_INVALID_ARGUMENT, "nests");
    assert_fails(check_repeated("true && ", 9000, *state, &err), ERR_INVALID_ARGUMENT, "64 KiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conditions_give_what_python_would),
        cmocka_unit_test(bad_text_is_refused_before_there_are_values),
        cmocka_unit_test(values_that_do_not_fit_fail_the_test),
        cmocka_unit_test(a_selector_reads_a_value_or_its_text),
        cmocka_unit_test(depth_and_length_are_limited),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
