#include "base/rng.h"
#include "runner/metric_file.h"
#include "support/test.h"

static void news_is_what_follows_the_overlap(void **state)
{
    static const struct {
        const char *seen, *now, *news;
    } cases[] = {
        {"", "a\n", "a\n"},
        {"a\n", "", ""},
        {"a\n", "a\n", ""},
        {"a\nb\n", "a\nb\nc\n", "c\n"},
        {"a\nb\nc\n", "b\nc\nd\ne\n", "d\ne\n"},
        {"a\nb\nc\n", "b\n", ""}, /* caught while it was being written again */
        {"a\nb\n", "x\ny\n", "x\ny\n"},
        {"a\n", "a\na\n", "a\n"},
        {"ab\n", "b\n", "b\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_slice_is(metric_file_news(slice_of(cases[i].seen), slice_of(cases[i].now)),
                        cases[i].news);
}

static void add_lines(struct buf *out, size_t first, size_t end)
{
    for (size_t number = first; number < end; number++)
        buf_printf(out, "%zu\n", number);
}

/* A writer keeps its last 100 lines. The reader looks at least that often, and also catches it in
 * the middle of writing. */
static void every_line_is_passed_on_once_and_in_order(void **state)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct rng rng = rng_stream(seed, 0, 0);
        struct buf seen = BUF_WITH_LIMIT(MIB), now = seen, passed = seen, expected = seen;
        for (size_t written = 0, known = 0; known < 1000;) {
            written += rng_below(&rng, known + 100 - written + 1);
            size_t first = written - MIN(written, 100), end = written;
            if (rng_below(&rng, 2))
                end = first + rng_below(&rng, written - first + 1);
            buf_clear(&now);
            add_lines(&now, first, end);
            struct slice news = metric_file_news(buf_slice(&seen), buf_slice(&now));
            buf_add(&passed, news);
            if (news.size) {
                buf_clear(&seen);
                buf_add(&seen, buf_slice(&now));
            }
            add_lines(&expected, known, end);
            known = MAX(known, end);
        }
        assert_string_equal(buf_string(&passed), buf_string(&expected));
        buf_fini(&seen);
        buf_fini(&now);
        buf_fini(&passed);
        buf_fini(&expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(news_is_what_follows_the_overlap),
        cmocka_unit_test(every_line_is_passed_on_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
