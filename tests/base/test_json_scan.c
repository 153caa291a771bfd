#include "base/json_scan.h"

#include <math.h>

#include "base/rng.h"
#include "base/text.h"
#include "support/json_oracle.h"
#include "support/test.h"

#define PICK(rng, choices) slice_of((choices)[rng_below(rng, COUNT_OF(choices))])

static void add_space(struct buf *out, struct rng *rng)
{
    static const char *const spaces[] = {"", "", "", " ", "\r\n", "\t "};
    buf_add(out, PICK(rng, spaces));
}

static void add_string(struct buf *out, struct rng *rng)
{
    static const char *const pieces[] = {
        "a",       "key",     " ",       "é",   "語",
        "😀",       "\\\"",    "\\\\",    "\\/", "\\b\\f\\n\\r\\t",
        "\\u00e9", "\\uFFFF", "\\u001f", "]",   "\\ud83d\\uDE00",
    };
    buf_add_char(out, '"');
    for (size_t count = rng_below(rng, 4); count > 0; count--)
        buf_add(out, PICK(rng, pieces));
    buf_add_char(out, '"');
}

static void add_value(struct buf *out, struct rng *rng, size_t depth);

static void add_container(struct buf *out, struct rng *rng, size_t depth)
{
    bool is_object = rng_below(rng, 2);
    buf_add_char(out, is_object ? '{' : '[');
    add_space(out, rng);
    for (size_t i = 0, count = rng_below(rng, 4); i < count; i++) {
        if (i > 0)
            buf_add_char(out, ',');
        if (is_object) {
            add_string(out, rng);
            add_space(out, rng);
            buf_add_char(out, ':');
        }
        add_value(out, rng, depth + 1);
    }
    buf_add_char(out, is_object ? '}' : ']');
}

static void add_value(struct buf *out, struct rng *rng, size_t depth)
{
    static const char *const scalars[] = {
        "null",  "true", "false", "0",       "-0",     "12",
        "-3.25", "1e5",  "2E-3",  "0.5e+10", "1e-999", "123456789012345678901234567890",
    };
    add_space(out, rng);
    size_t kind = rng_below(rng, depth < 4 ? 3 : 2);
    if (kind == 0)
        buf_add(out, PICK(rng, scalars));
    else if (kind == 1)
        add_string(out, rng);
    else
        add_container(out, rng, depth);
    add_space(out, rng);
}

static struct json_scan skip_all(struct slice text, bool lenient)
{
    struct buf strings = BUF_WITH_LIMIT(64);
    struct json_scan s = json_scan_start(text, &strings);
    s.lenient = lenient;
    json_scan_skip(&s);
    json_scan_finish(&s);
    buf_fini(&strings);
    s.strings = NULL;
    return s;
}

static void check_against_jansson(struct slice text)
{
    const char *difference = json_oracle_disagreement(text);
    if (difference)
        fail_with("%s: %s", difference, text_shown(text).text);
}

static void test_agrees_with_jansson_on_sound_and_damaged_text(void **state)
{
    static const char damage[] = "\"\\,:[]{}-+.0e1ud \n\x80\xc3\xed\xf5";
    struct rng rng = {1};
    struct buf text = BUF_WITH_LIMIT(MIB);
    for (int round = 0; round < 5000; round++) {
        buf_clear(&text);
        add_value(&text, &rng, 0);
        assert_null(skip_all(buf_slice(&text), false).problem);
        check_against_jansson(buf_slice(&text));
        for (int i = 0; i < 3; i++) {
            text.data[rng_below(&rng, text.size)] = damage[rng_below(&rng, sizeof damage)];
            check_against_jansson(buf_slice(&text));
        }
    }
    buf_fini(&text);
}

/* A reader that takes a file in pieces relies on this to know when to fetch more. */
static void test_every_prefix_is_cut_short(void **state)
{
    struct rng rng = {2};
    struct buf text = BUF_WITH_LIMIT(MIB);
    for (int round = 0; round < 500; round++) {
        buf_clear(&text);
        add_container(&text, &rng, 1);
        for (struct slice prefix = {text.data, 0}; prefix.size < text.size; prefix.size++)
            if (!skip_all(prefix, false).cut_short)
                fail_with("%s: %s", skip_all(prefix, false).problem, text_shown(prefix).text);
    }
    buf_fini(&text);
}

static void test_problems_have_a_cause_and_a_place(void **state)
{
    static const struct {
        const char *text, *problem;
        ptrdiff_t offset;
    } cases[] = {
        {"[1 2]", "expected , or ]", 3},    {"[1,]", "expected a value", 3},
        {"{'a':1}", "double quotes", 1},    {"{\"a\" 1}", "expected :", 5},
        {"[007]", "needless 0", 1},         {"[1.]", "after the decimal point", 3},
        {"[1e+]", "in the exponent", 4},    {"[1e5e]", "expected , or ]", 4},
        {"[1e999]", "too large", 1},        {"[NaN]", "send null", 1},
        {"[\"\\x\"]", "unknown escape", 3}, {"[\"\\u12g4\"]", "four hex digits", 6},
        {"[\"\\ud800\"]", "surrogate", 8},  {"\"\xe9\"", "UTF-8", 1},
        {"[\"a\nb\"]", "not closed", 3},    {"{} {}", "more text", 3},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_scan s = skip_all(slice_of(cases[i].text), false);
        require(s.problem);
        if (!strstr(s.problem, cases[i].problem) || s.at - s.begin != cases[i].offset)
            fail_with("%s: %s at %td", cases[i].text, s.problem, s.at - s.begin);
        assert_false(s.cut_short);
    }
}

static void test_lenient_mode_reads_what_python_and_people_write(void **state)
{
    assert_null(skip_all(SLICE("{\"a\": [NaN, Infinity, 1e999, ], }"), true).problem);
    assert_non_null(skip_all(SLICE("[,]"), true).problem);

    struct json_scan s = json_scan_start(SLICE("-Infinity"), NULL);
    struct json_scalar value;
    s.lenient = true;
    require(json_scan_scalar(&s, &value));
    assert_true(value.kind == SCALAR_NUMBER && value.number == -INFINITY);
}

static void test_depth_and_string_length_are_limited(void **state)
{
    char text[2 * JSON_SCAN_MAX_DEPTH + 2];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_null(skip_all((struct slice){text + 1, sizeof text - 2}, false).problem);
    assert_string_equal(skip_all((struct slice){text, sizeof text}, false).problem,
                        "values are nested more than 64 deep");

    memset(text, 'n', sizeof text);
    text[0] = text[sizeof text - 2] = '"';
    text[1] = '\\';
    assert_string_equal(skip_all((struct slice){text, sizeof text}, false).problem,
                        "a string is too long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_jansson_on_sound_and_damaged_text),
        cmocka_unit_test(test_every_prefix_is_cut_short),
        cmocka_unit_test(test_problems_have_a_cause_and_a_place),
        cmocka_unit_test(test_lenient_mode_reads_what_python_and_people_write),
        cmocka_unit_test(test_depth_and_string_length_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
