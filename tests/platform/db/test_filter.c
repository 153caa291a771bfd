/* The filter language's grammar, limits and errors. What filters select is in test_listing.c. */
#include "platform/db/filter.h"
#include "support/test.h"

static void show(struct buf *out, const struct filter *f)
{
    static const char *const comparators[] = {"=", "!=", "<", "<=", ">", ">=", ":", "?"};
    if (f->kind != FILTER_TEST) {
        buf_printf(out, "%s", f->kind == FILTER_ALL ? "all(" : "any(");
        for (const struct filter *part = f->first; part; part = part->next) {
            show(out, part);
            buf_add_char(out, part->next ? ' ' : ')');
        }
        return;
    }
    buf_printf(out, "%s", f->is_negated ? "!" : "");
    for (size_t i = 0; i < f->path_size; i++)
        buf_printf(out, "%s%s", i ? "/" : "", f->path[i]);
    buf_printf(out, "%s", comparators[f->comparator]);
    if (f->pattern)
        buf_printf(out, "{%s}", f->pattern);
    else if (f->comparator != IS_SET)
        buf_printf(out, "%s", f->value);
}

static void check_tree(const char *text, const char *expected)
{
    struct err err;
    struct arena arena = {0};
    struct buf shown = BUF_WITH_LIMIT(MIB);
    struct filter *filter;
    assert_ok(filter_parse(&arena, text, &filter, &err));
    if (filter)
        show(&shown, filter);
    assert_string_equal(buf_string(&shown), expected);
    buf_fini(&shown);
    arena_fini(&arena);
}

static void check_error(const char *text, const char *words)
{
    struct err err;
    struct arena arena = {0};
    struct filter *filter;
    assert_fails(filter_parse(&arena, text, &filter, &err), ERR_INVALID_ARGUMENT, words);
    arena_fini(&arena);
}

static void or_binds_tighter_than_and(void **state)
{
    check_tree("a AND b OR c", "all(:a any(:b :c))");
    check_tree("a OR b c", "all(any(:a :b) :c)");
    check_tree("(a AND b) OR c", "any(all(:a :b) :c)");
    check_tree("((a b) (c AND(d)))", "all(:a :b :c :d)");
    check_tree("ANDROID ORE NOTE", "all(:ANDROID :ORE :NOTE)");
}

static void negation_reaches_the_tests(void **state)
{
    check_tree("NOT a OR b", "any(!:a :b)");
    check_tree("-(a=1 OR -b) c", "all(!a=1 :b :c)");
    check_tree("NOT NOT a NOT(b c)", "all(:a any(!:b !:c))");
}

static void a_comparator_spreads_over_values_in_parentheses(void **state)
{
    check_tree("severity=(ERROR OR WARNING)", "any(severity=ERROR severity=WARNING)");
    check_tree("-t:(\"a b\" NOT c)", "any(!t:a b t:c)");
    check_tree("n>(-1 -x)", "all(n>-1 !n>x)");
}

static void paths_values_and_comments(void **state)
{
    check_tree(" \n-- nothing\n", "");
    check_tree("a.b >= 1 c<=-2 d != e-f g<h i>j", "all(a/b>=1 c<=-2 d!=e-f g<h i>j)");
    check_tree("labels.\"a.b c\"='x \"y\"'", "labels/a.b c=x \"y\"");
    check_tree("t>2024-01-02T03:04:05Z u=gs://b/o", "all(t>2024-01-02T03:04:05Z u=gs://b/o)");
    check_tree("a=\"\" model.bin done.", "all(a= :model.bin :done.)");
    check_tree("a=\"\\\"\\\\\\n C:\\x\"", "a=\"\\\n C:\\x");
    check_tree("a -- b\nc=\"--\" d--e", "all(:a c=-- :d--e)");
    check_tree("\"AND\" \"or\" x=and", "all(:AND :or x=and)");
}

static void only_a_star_is_a_wildcard(void **state)
{
    check_tree("a:* b:\"*\" c=*", "all(a? b:{*} c={*})");
    check_tree("a=\"x\\*\"", "a=x*");
    check_tree("a=\"[?\\**\"", "a={[[][?][*]*}");
}

static void errors_give_the_place(void **state)
{
    check_error("a=", "column 3: expected a value, but the filter ends");
    check_error("a= AND b", "column 4: expected a value, but found AND");
    check_error("a AND", "column 6: expected a comparison");
    check_error("OR a", "column 1: expected a comparison or a word, but found OR");
    check_error("é=\"é\" \"b", "column 7: this quote is never closed");
    check_error("a=\"b\\", "column 3: this quote is never closed");
    check_error("a\n  (b", "line 2, column 3: this parenthesis is never closed");
    check_error("a)", "column 2: this parenthesis closes nothing");
    check_error("()", "column 2: expected");
    check_error("=1", "column 1: a field's name is missing");
    check_error("a..b=1", "a field's name is missing");
    check_error("a ! b", "column 3: expected");
    check_error("a==1", "column 2: write = or !=");
    check_error("a=~\"x\"", "column 2: regular expressions are not supported");
    check_error("x log_id(\"a\")", "column 3: functions such as log_id() are not supported");
    check_error("a=1 and b=2", "column 5: write \"and\" in capitals");
}

static void check_limit(const char *head, const char *tail, size_t limit, const char *words)
{
    for (size_t count = limit; count <= limit + 1; count++) {
        struct buf text = BUF_WITH_LIMIT(MIB);
        for (size_t i = 0; i < 2 * count + 1; i++)
            buf_printf(&text, "%s", i < count ? head : i == count ? "a=b" : tail);
        struct err err;
        struct arena arena = {0};
        struct filter *filter;
        if (count == limit)
            assert_ok(filter_parse(&arena, buf_string(&text), &filter, &err));
        else
            check_error(buf_string(&text), words);
        arena_fini(&arena);
        buf_fini(&text);
    }
}

static void limits_are_exact(void **state)
{
    check_limit("(", ")", FILTER_MAX_DEPTH, "nested more than");
    check_limit("x ", "", FILTER_MAX_TESTS - 1, "comparisons");
    check_limit("x.", "", FILTER_MAX_PATH - 1, "parts");
    check_limit("", "b", FILTER_MAX_VALUE_BYTES - 1, "this value is longer");
    check_limit(" ", "", FILTER_MAX_BYTES - 3, "the filter is longer");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(or_binds_tighter_than_and),
        cmocka_unit_test(negation_reaches_the_tests),
        cmocka_unit_test(a_comparator_spreads_over_values_in_parentheses),
        cmocka_unit_test(paths_values_and_comments),
        cmocka_unit_test(only_a_star_is_a_wildcard),
        cmocka_unit_test(errors_give_the_place),
        cmocka_unit_test(limits_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
