/* Decimal text against the C library, which rounds correctly. */
#include "base/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/rng.h"
#include "support/test.h"

static void check_against_strtod(const char *text)
{
    char *end;
    double expected = strtod(text, &end), value = NAN;
    const char *stop = number_scan(text, text + strlen(text), &value);
    if (stop != end || value != expected || !signbit(value) != !signbit(expected))
        fail_with("%s gives %a, not %a", text, value, expected);
}

static double random_finite(struct rng *rng)
{
    double value;
    do {
        uint64_t bits = rng_next(rng);
        memcpy(&value, &bits, sizeof value);
    } while (!isfinite(value));
    return value;
}

static void test_scan_rounds_the_hard_cases(void **state)
{
    static const char *const cases[] = {
        "-0",
        ".5",
        "5.",
        "1e23",
        "9007199254740993",
        "9007199254740993.0",
        "9007199254740995.00",
        "18446744073709551616",
        "9999999999999999999e-22",
        "0.30000000000000004",
        "2.2250738585072011e-308",
        "2.4703282292062327e-324",
        "2.4703282292062328e-324",
        "1.7976931348623158e308",
        "1.7976931348623159e308",
        "0e99999999999999999999",
        "1e-99999999999999999999",
        "-1e99999999999999999999",
        "0.000000000000000000000000000001",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_against_strtod(cases[i]);
}

static void test_scan_lets_a_distant_digit_break_a_tie(void **state)
{
    char text[2100];
    for (int last = 0; last <= 1; last++) {
        snprintf(text, sizeof text, "9007199254740993.%02000d", last);
        check_against_strtod(text);
    }
}

static void test_scan_matches_strtod_on_random_digits(void **state)
{
    struct rng rng = {1};
    for (int round = 0; round < 100000; round++) {
        char text[64], *p = text;
        size_t digits = 1 + rng_below(&rng, 26), point = rng_below(&rng, digits + 4);
        if (rng_below(&rng, 2))
            *p++ = '-';
        for (size_t i = 0; i < digits; i++) {
            if (i == point)
                *p++ = '.';
            *p++ = "01234567890099"[rng_below(&rng, 14)];
        }
        *p = '\0';
        int reach = round % 3 == 0 ? 340 : 25;
        if (round % 3 != 2)
            snprintf(p, 16, "e%d", (int)rng_below(&rng, 2 * (uint64_t)reach) - reach);
        check_against_strtod(text);
    }
}

static void test_scan_reads_back_what_python_prints(void **state)
{
    struct rng rng = {2};
    for (int round = 0; round < 40000; round++) {
        char text[32];
        snprintf(text, sizeof text, "%.17g", round % 2 ? random_finite(&rng) : rng_uniform(&rng));
        check_against_strtod(text);
    }
}

static void test_scan_stops_at_the_end_of_the_number(void **state)
{
    static const struct {
        const char *text;
        ptrdiff_t length;
    } cases[] = {{"12,5", 2}, {"1e", 1}, {"1e+", 1}, {"1.2.3", 3}, {"0x10", 1}, {"0.1234567:9", 9}};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = cases[i].text;
        assert_ptr_equal(number_scan(text, strchr(text, '\0'), &value), text + cases[i].length);
    }
    assert_true(number_parse((struct slice){"0.1234567890", 5}, &value) && value == 0.123);
}

static void test_parse_refuses_all_but_one_finite_number(void **state)
{
    static const char *const cases[] = {"",   "-",  ".",   "e5",  "+1",
                                        " 1", "1 ", "inf", "nan", "1e999"};
    double value;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(number_parse(slice_of(cases[i]), &value));
    assert_false(number_parse((struct slice){0}, &value));
}

static void test_format_gives_known_texts(void **state)
{
    static const struct {
        double value;
        int digits;
        const char *text;
    } cases[] = {
        {-0.0, 9, "0"},
        {1200, 9, "1200"},
        {-0.25, 9, "-0.25"},
        {2.0 / 3, 3, "0.667"},
        {0.99996, 4, "1"},
        {0.00001, 9, "0.00001"},
        {0.0000012, 9, "1.2e-6"},
        {123456, 2, "120000"},
        {999999999999999, 15, "999999999999999"},
        {9.99999999999999e99, 15, "9.99999999999999e99"},
        {1e15, 15, "1e15"},
        {DBL_TRUE_MIN, 3, "4.94e-324"},
        {DBL_MAX, 15, "1.79769313486231e308"},
        {-DBL_MAX, 1, "-1e308"},
        {NAN, 9, "nan"},
        {INFINITY, 9, "inf"},
        {-INFINITY, 9, "-inf"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct number_text out = number_format(cases[i].value, cases[i].digits);
        assert_string_equal(out.text, cases[i].text);
        assert_int_equal(out.size, strlen(out.text));
    }
}

static void test_format_keeps_any_fifteen_digits(void **state)
{
    struct rng rng = {3};
    for (int round = 0; round < 40000; round++) {
        char text[40];
        uint64_t below = rng_below(&rng, round % 2 ? 999999999999999 : 20);
        snprintf(text, sizeof text, "%llue%d", 999999999999999ULL - below,
                 (int)rng_below(&rng, 580) - 300);
        double value = strtod(text, NULL);
        if (strtod(number_format(value, 15).text, NULL) != value)
            fail_with("%s becomes %s", text, number_format(value, 15).text);
    }
}

static void test_nine_digits_keep_any_float(void **state)
{
    struct rng rng = {4};
    for (int round = 0; round < 40000; round++) {
        float value = (float)ldexp(rng_uniform(&rng) - 0.5, (int)rng_below(&rng, 250) - 125);
        assert_true(strtof(number_format(value, 9).text, NULL) == value);
    }
}

static void test_commas_group_thousands(void **state)
{
    assert_string_equal(number_with_commas(0).text, "0");
    assert_string_equal(number_with_commas(999).text, "999");
    assert_string_equal(number_with_commas(1000).text, "1,000");
    assert_string_equal(number_with_commas(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scan_rounds_the_hard_cases),
        cmocka_unit_test(test_scan_lets_a_distant_digit_break_a_tie),
        cmocka_unit_test(test_scan_matches_strtod_on_random_digits),
        cmocka_unit_test(test_scan_reads_back_what_python_prints),
        cmocka_unit_test(test_scan_stops_at_the_end_of_the_number),
        cmocka_unit_test(test_parse_refuses_all_but_one_finite_number),
        cmocka_unit_test(test_format_gives_known_texts),
        cmocka_unit_test(test_format_keeps_any_fifteen_digits),
        cmocka_unit_test(test_nine_digits_keep_any_float),
        cmocka_unit_test(test_commas_group_thousands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
