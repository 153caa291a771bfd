#include "platform/site/yaml.h"
#include "support/test.h"

/* `expected` is JSON with ' for ". */
static void check(struct slice text, enum yaml_scalars scalars, const char *expected)
{
    struct err err;
    json_t *document;
    assert_ok(document = yaml_parse(text, scalars, &err));
    char *actual = json_dumps(document, JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);
    for (char *quote = actual; (quote = strchr(quote, '"'));)
        *quote = '\'';
    assert_string_equal(actual, expected);
    free(actual);
    json_decref(document);
}

static void only_unquoted_scalars_have_types(void **state)
{
    struct slice text = SLICE("[1, '1', 0.50, 3.10.2, True, no, ~, 'null', !!str 2]");
    check(text, YAML_TYPED, "[1,'1',0.5,'3.10.2',true,'no',null,'null','2']");
    check(text, YAML_AS_TEXT, "['1','1','0.50','3.10.2','True','no',null,'null','2']");
}

static void what_python_dumped_as_text_stays_text(void **state)
{
    check(SLICE("[1e-3, 1.5e3, 08, -.5, 1.0e+1, -0.5, 0, 12, .inf, true]"), YAML_DUMPED,
          "['1e-3','1.5e3','08','-.5',10.0,-0.5,0,12,'Infinity',true]");
    check(SLICE("{\"a\": 1e1, \"b\": \"\\ud83d\\ude00\"}"), YAML_DUMPED, "{'a':10.0,'b':'😀'}");
    check(SLICE("{\"a\": 1e1} # a note"), YAML_DUMPED, "{'a':10.0}");
}

static void files_are_read_as_editors_save_them(void **state)
{
    check(SLICE("\xef\xbb\xbf# note\r\na: b\r\n"), YAML_TYPED, "{'a':'b'}");
    check(SLICE("\xff\xfe"
                "a\0:\0 \0b\0\r\0\n\0"),
          YAML_TYPED, "{'a':'b'}");
    check(SLICE("---\na: b\n---\n"), YAML_TYPED, "{'a':'b'}");
    check(SLICE("{\n\t\"a\": \"b\"\n}"), YAML_TYPED, "{'a':'b'}");
    check(SLICE("# nothing yet\n"), YAML_TYPED, "null");
}

static void anchors_and_merges_are_resolved(void **state)
{
    check(SLICE("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}\nc: *x"), YAML_TYPED,
          "{'a':{'p':1,'q':2},'b':{'p':1,'q':3},'c':{'p':1,'q':2}}");
}

static void mistakes_are_given_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {"a: 1\na: 2", "line 2: this name is given twice: a"},
        {"a:\n\tb: 1", "line 2, column 1: indent with spaces"},
        {"a: [1\n", "line 2"},
        {"a: 1\n---\nb: 2", "line 2: a second document"},
        {"a: &x [*x]", "line 1: no anchor"},
        {"a: caf\xe9 au lait", "UTF-8"},
        {"[a]: 1", "line 1: a name must be plain text"},
    };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(yaml_parse(slice_of(cases[i][0]), YAML_TYPED, &err), ERR_INVALID_ARGUMENT,
                     cases[i][1]);
}

static void aliases_count_in_full_against_the_limits(void **state)
{
    struct err err;
    struct buf wide = BUF_WITH_LIMIT(MIB), deep = BUF_WITH_LIMIT(MIB);
    buf_printf(&wide, "- &a0 x\n");
    buf_printf(&deep, "- &a0 x\n");
    for (int i = 0; i < 100; i++) {
        buf_printf(&wide, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
        buf_printf(&deep, "- &a%d [*a%d]\n", i + 1, i);
    }
    assert_fails(yaml_parse(buf_slice(&wide), YAML_TYPED, &err), ERR_INVALID_ARGUMENT, "too large");
    assert_fails(yaml_parse(buf_slice(&deep), YAML_TYPED, &err), ERR_INVALID_ARGUMENT,
                 "too deeply");
    buf_fini(&wide);
    buf_fini(&deep);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_unquoted_scalars_have_types),
        cmocka_unit_test(what_python_dumped_as_text_stays_text),
        cmocka_unit_test(files_are_read_as_editors_save_them),
        cmocka_unit_test(anchors_and_merges_are_resolved),
        cmocka_unit_test(mistakes_are_given_with_their_line),
        cmocka_unit_test(aliases_count_in_full_against_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
