/* Figures for people, at the places where their form changes. */
#include "cli/report.h"

#include "support/test.h"

struct example {
    double value;
    const char *text;
};

static void check(struct number_text (*format)(double), const struct example *examples)
{
    for (const struct example *e = examples; e->text; e++) {
        struct number_text actual = format(e->value);
        assert_string_equal(actual.text, e->text);
    }
}

static void durations(void **state)
{
    check(format_duration, (const struct example[]){{0, "0 ms"},
                                                    {0.9994, "999 ms"},
                                                    {0.9996, "1.0 s"},
                                                    {59.96, "1 min 00 s"},
                                                    {245, "4 min 05 s"},
                                                    {3599.7, "1 h 00 min"},
                                                    {1e300, "277777 h 46 min"},
                                                    {0}});
}

static void rates(void **state)
{
    check(
        format_rate,
        (const struct example[]){
            {950, "950"}, {999.6, "1k"}, {61234, "61.2k"}, {999600, "1M"}, {1.25e6, "1.25M"}, {0}});
}

static void figures(void **state)
{
    check(format_figure, (const struct example[]){{0, "0.0000"},
                                                  {2.5e-5, "2.500e-05"},
                                                  {0.98765, "0.9877"},
                                                  {123.456, "123.46"},
                                                  {-72556.4, "-72,556"},
                                                  {1e20, "1.000e+20"},
                                                  {0}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations),
        cmocka_unit_test(rates),
        cmocka_unit_test(figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
