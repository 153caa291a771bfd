/* URIs and patterns. */
#include "storage/uri.h"
#include "storage/wildcard.h"
#include "support/test.h"

static void patterns_match_as_gclouds_do(void **state)
{
    static const struct {
        const char *pattern, *matched, *unmatched;
    } cases[] = {
        {"a/*", "a/b.csv", "a/b/c"}, {"a/**", "a/b/c", "ab/c"},   {"**.csv", "a/b.csv", "a.csv/b"},
        {"a/**/b", "a/b", "a/xb"},   {"a/**/b", "a/x/y/b", "ab"}, {"a**/b", "ax/y/b", "ab"},
        {"?x", "éx", "/x"},          {"*??", "ab", "é"},          {"[a-c]", "b", "d"},
        {"[!a-c]", "é", "/"},        {"[à-ü]", "é", "e"},         {"[]a]", "]", "b"},
        {"[a-]", "-", "b"},          {"[ab", "[ab", "a"},         {"m/v1*/", "m/v10/", "m/v1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!wildcard_matches(cases[i].pattern, slice_of(cases[i].matched)) ||
            wildcard_matches(cases[i].pattern, slice_of(cases[i].unmatched)))
            fail_with("%s", cases[i].pattern);
    assert_int_equal(wildcard_depth("a/b/*/c/"), 2);
}

static void many_stars_do_not_backtrack(void **state)
{
    char pattern[1000] = "", name[1000];
    for (size_t i = 0; i < sizeof pattern - 2; i++)
        pattern[i] = i % 2 ? 'a' : '*';
    memset(name, 'a', sizeof name);
    name[sizeof name - 1] = 'b';
    assert_false(wildcard_matches(pattern, (struct slice){name, sizeof name}));
}

static void a_uri_needs_a_bucket(void **state)
{
    static const char *const bad[] = {"gs://", "gs:///a", "gs://../a", "gs://B/a", "gs://b?x/a"};
    struct err err;
    struct uri uri;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(uri_parse(bad[i], &uri, &err), ERR_INVALID_ARGUMENT, "a bucket's name");
    assert_fails(uri_parse("gs://b/\xff", &uri, &err), ERR_INVALID_ARGUMENT, "not UTF-8");
    assert_fails(uri_parse(path_format("gs://b/%1025s", "").text, &uri, &err), ERR_INVALID_ARGUMENT,
                 "1,024 bytes");
    assert_ok(uri_parse("gs://my.b_1/a%20b#c", &uri, &err));
    assert_slice_is(uri.bucket, "my.b_1");
    assert_string_equal(uri.name, "a%20b#c");
}

static void only_whole_paths_turn_back_into_uris(void **state)
{
    struct err err = {ERR_NOT_FOUND, "/gcs/b/x is not \"/gcs/b/gcs/y\" or /gcsx/z"};
    uri_restore("/gcs", &err);
    assert_string_equal(err.message, "gs://b/x is not \"gs://b/gcs/y\" or /gcsx/z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_gclouds_do),
        cmocka_unit_test(many_stars_do_not_backtrack),
        cmocka_unit_test(a_uri_needs_a_bucket),
        cmocka_unit_test(only_whole_paths_turn_back_into_uris),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
