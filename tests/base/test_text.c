#include "base/text.h"

#include "support/test.h"

static void test_utf8_prefix_stops_at_the_first_fault(void **state)
{
    static const char *const faults[] = {
        "\x80",             /* a stray continuation */
        "\xc0\xaf",         /* overlong */
        "\xed\xa0\x80",     /* a surrogate */
        "\xf4\x90\x80\x80", /* past U+10FFFF */
        "\xe8\xaa",         /* cut short */
    };
    struct slice sound = SLICE("more than eight bytes é語😀");
    struct buf text = BUF_WITH_LIMIT(KIB);
    assert_int_equal(text_utf8_prefix(sound), sound.size);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        buf_clear(&text);
        buf_printf(&text, "%s%s", sound.data, faults[i]);
        assert_int_equal(text_utf8_prefix(buf_slice(&text)), sound.size);
    }
    buf_fini(&text);
}

static void test_a_high_byte_is_found_anywhere(void **state)
{
    char text[19];
    for (size_t i = 0; i < sizeof text; i++) {
        memset(text, 'a', sizeof text);
        assert_true(text_is_ascii((struct slice){text, sizeof text}));
        text[i] = '\x80';
        assert_false(text_is_ascii((struct slice){text, sizeof text}));
    }
}

static void test_normal_forms(void **state)
{
    struct buf scratch = BUF_WITH_LIMIT(KIB);
    assert_slice_is(text_normalise(SLICE(" plain\r"), &scratch), "plain");
    assert_slice_is(text_normalise(SLICE("\ufeff \u00a0cafe\u0301\u00a0 "), &scratch), "caf\u00e9");
    assert_slice_is(text_normalise(SLICE("\u00a0"), &scratch), "");
    assert_slice_is(text_normalise(SLICE("broken\xff"), &scratch), "broken\xff");
    assert_slice_is(text_plain(SLICE("１\u00a0２"), &scratch), "1 2");
    assert_slice_is(text_fold(SLICE("Straße Ａ"), &scratch), "strasse a");
    buf_fini(&scratch);
}

static void test_shown_text_cannot_steer_a_terminal(void **state)
{
    assert_string_equal(text_shown(SLICE("é\n\033[2J\x7f\xc2\x9b\xff\0")).text,
                        "é\\x0a\\x1b[2J\\x7f\\xc2\\x9b\\xff\\x00");
    assert_string_equal(text_shown((struct slice){0}).text, "");
}

static void test_long_text_is_cut_between_characters(void **state)
{
    struct buf text = BUF_WITH_LIMIT(KIB);
    for (int indent = 0; indent < 4; indent++) {
        buf_clear(&text);
        buf_printf(&text, "%*s", indent, "");
        for (int i = 0; i < 50; i++)
            buf_add(&text, SLICE("😀"));
        struct shown shown = text_shown(buf_slice(&text));
        assert_true(slice_ends_with(slice_of(shown.text), SLICE("😀...")));
    }
    buf_fini(&text);
}

static void test_width_counts_a_terminals_columns(void **state)
{
    assert_int_equal(text_width(SLICE("abc")), 3);
    assert_int_equal(text_width(SLICE("日本")), 4);
    assert_int_equal(text_width(SLICE("e\u0301")), 1);
}

static struct err suggestion_for(const char *word)
{
    static const char *const names[] = {"epochs", "learning-rate", "seed", "speed", "x"};
    struct nearest nearest = {slice_of(word)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        nearest_offer(&nearest, slice_of(names[i]));
    struct err err = {0};
    nearest_suggest(&nearest, &err);
    return err;
}

static void test_nearest_match(void **state)
{
    assert_string_equal(suggestion_for("epohcs").message, "; did you mean \"epochs\"?");
    assert_string_equal(suggestion_for("SPEED").message, "; did you mean \"speed\"?");
    assert_string_equal(suggestion_for("rate").message, "; did you mean \"learning-rate\"?");
    assert_string_equal(suggestion_for("y").message, "");
    assert_string_equal(suggestion_for("threads").message, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_utf8_prefix_stops_at_the_first_fault),
        cmocka_unit_test(test_a_high_byte_is_found_anywhere),
        cmocka_unit_test(test_normal_forms),
        cmocka_unit_test(test_shown_text_cannot_steer_a_terminal),
        cmocka_unit_test(test_long_text_is_cut_between_characters),
        cmocka_unit_test(test_width_counts_a_terminals_columns),
        cmocka_unit_test(test_nearest_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
