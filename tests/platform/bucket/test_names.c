/* Names, URIs and globs. */
#include "platform/bucket/buckets.h"
#include "platform/bucket/glob.h"
#include "platform/bucket/names.h"
#include "support/test.h"

static void test_bucket_names(void **state)
{
    struct err err;
    const char *good[] = {"abc", "my_data-1", "a.example.com", "123"};
    const char *bad[] = {"", "ab", "..", "a..b", ".abc", "abc-", "Abc", "a/b", "a b", "ab\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_ok(bucket_check_name(slice_of(good[i]), &err));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(bucket_check_name(slice_of(bad[i]), &err), ERR_INVALID_ARGUMENT,
                     "not a bucket");

    char name[64];
    memset(name, 'a', sizeof name);
    assert_ok(bucket_check_name((struct slice){name, 63}, &err));
    assert_false(bucket_check_name((struct slice){name, 64}, &err));
}

static void test_object_names(void **state)
{
    struct err err;
    const char *good[] = {"a", "a/", "a/b.c", "...", ".a/..b", "a:b\\c\td", "\xf0\x9f\x98\x80"};
    const struct {
        struct slice name;
        const char *words;
    } bad[] = {
        {SLICE(""), "empty"},          {SLICE("/"), "slash"},        {SLICE("/a"), "slash"},
        {SLICE("a//b"), "slash"},      {SLICE("a//"), "slash"},      {SLICE(".."), "\"..\""},
        {SLICE("a/../b"), "\"..\""},   {SLICE("a/./"), "\"..\""},    {SLICE("a\0b"), "NUL"},
        {SLICE("a\rb"), "line break"}, {SLICE("\xc0\xae"), "UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_ok(object_check_name(slice_of(good[i]), &err));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(object_check_name(bad[i].name, &err), ERR_INVALID_ARGUMENT, bad[i].words);

    char name[OBJECT_NAME_MAX + 1];
    memset(name, 'a', sizeof name);
    assert_true(object_name_is_valid((struct slice){name, 255}));
    assert_false(object_name_is_valid((struct slice){name, 256}));
    for (size_t i = 100; i < sizeof name; i += 100)
        name[i] = '/';
    assert_true(object_name_is_valid((struct slice){name, OBJECT_NAME_MAX}));
    assert_false(object_name_is_valid((struct slice){name, OBJECT_NAME_MAX + 1}));
}

static void test_uris(void **state)
{
    struct err err;
    struct slice bucket, name;
    assert_ok(bucket_uri_parse("gs://data/a/b/", &bucket, &name, &err));
    assert_slice_is(bucket, "data");
    assert_slice_is(name, "a/b/");
    assert_ok(bucket_uri_parse("gs://data", &bucket, &name, &err));
    assert_slice_is(name, "");
    assert_fails(bucket_uri_parse("s3://data", &bucket, &name, &err), ERR_INVALID_ARGUMENT,
                 "gs://");
    assert_fails(bucket_uri_parse("gs://../a", &bucket, &name, &err), ERR_INVALID_ARGUMENT,
                 "bucket");
    assert_fails(bucket_uri_parse("gs://data/..", &bucket, &name, &err), ERR_INVALID_ARGUMENT,
                 "..");
}

static void test_globs(void **state)
{
    const struct {
        const char *pattern, *match, *miss;
    } cases[] = {
        {"foo*bar", "foobar", "foo/bar"},
        {"foo**bar", "foo/x/bar", "foo/baz"},
        {"**/foobar", "foobar", "xfoobar"},
        {"a/**/b", "a/x/y/b", "a/xb"},
        {"a**/b", "a/b", "ab"},
        {"*/ba[rz]", "foo/baz", "foo/bat"},
        {"ba[!a-y]", "baz", "bar"},
        {"a[^x]b", "a-b", "a/b"},
        {"[]-]", "-", "a"},
        {"foo/{foo*,*baz}", "foo/baz", "foo/bar"},
        {"{a,{b,}c}", "c", "b"},
        {"a,b}", "a,b}", "a"},
        {"?", "\xc3\xa9", "ab"},
        {"*??", "a\xc3\xa9", "\xc3\xa9"},
        {"[\xc3\xa0-\xc3\xbf]", "\xc3\xa9", "e"},
        {"\\*", "*", "a"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice pattern = slice_of(cases[i].pattern);
        assert_ok(glob_check(pattern, &err));
        if (!glob_matches(pattern, slice_of(cases[i].match)) ||
            glob_matches(pattern, slice_of(cases[i].miss)))
            fail_with("%s is wrong", cases[i].pattern);
    }
    const char *broken[] = {"[a", "[", "[a-", "{a,b", "a\\", "{{{{{{{{{a}}}}}}}}}", "\xff"};
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_fails(glob_check(slice_of(broken[i]), &err), ERR_INVALID_ARGUMENT, "not a glob");
}

/* A matcher that backtracks would never finish this. */
static void test_a_glob_of_many_stars(void **state)
{
    char pattern[GLOB_MAX_BYTES], name[OBJECT_NAME_MAX];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = i % 2 ? 'a' : '*';
    memset(name, 'a', sizeof name);
    name[sizeof name - 1] = 'b';
    assert_false(
        glob_matches((struct slice){pattern, sizeof pattern}, (struct slice){name, sizeof name}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bucket_names),
        cmocka_unit_test(test_object_names),
        cmocka_unit_test(test_uris),
        cmocka_unit_test(test_globs),
        cmocka_unit_test(test_a_glob_of_many_stars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
