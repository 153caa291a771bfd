#include "base/rng.h"
#include "base/timestamp.h"
#include "support/test.h"

static int64_t parsed(const char *text)
{
    int64_t time_us;
    require(timestamp_parse(slice_of(text), &time_us));
    return time_us;
}

static void known_times_are_read(void **state)
{
    assert_int_equal(parsed("1970-01-01T00:00:00Z"), 0);
    assert_int_equal(parsed("2001-09-09T01:46:40.25Z"), 1000000000 * SECOND_US + 250000);
    assert_int_equal(parsed("2001-09-09t07:16:40.000001999+05:30"), 1000000000 * SECOND_US + 1);
    assert_int_equal(parsed("2000-02-29T00:00:00-01:00"), 951786000 * SECOND_US);
    assert_string_equal(timestamp_format(-1).text, "1969-12-31T23:59:59.999999Z");
}

static void impossible_times_are_refused(void **state)
{
    const char *texts[] = {"",
                           "2001-02-29T00:00:00Z",
                           "2001-01-00T00:00:00Z",
                           "2001-00-10T00:00:00Z",
                           "0000-01-01T00:00:00Z",
                           "2001-01-01T24:00:00Z",
                           "2001-01-01T00:00:00",
                           "2001-01-01T00:00:00.Z",
                           "2001-01-01T00:00:00.1234567890Z",
                           "2001-01-01T00:00:00Z ",
                           "2001-1-1T00:00:00Z"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(timestamp_parse(slice_of(texts[i]), &(int64_t){0}));
}

static void texts_round_trip_and_sort_as_their_times(void **state)
{
    struct rng rng = {1};
    int64_t first = parsed("0001-01-01T00:00:00Z"), last = parsed("9999-12-31T23:59:59Z"),
            before = 0;
    for (int i = 0; i < 2000; i++) {
        int64_t time_us = first + (int64_t)rng_below(&rng, (uint64_t)(last - first));
        struct timestamp_text text = timestamp_format(time_us), earlier = timestamp_format(before);
        assert_int_equal(parsed(text.text), time_us);
        assert_int_equal(strcmp(text.text, earlier.text) < 0, time_us < before);
        before = time_us;
    }
}

static void durations_take_units(void **state)
{
    double seconds;
    assert_true(duration_parse(SLICE("90"), &seconds) && seconds == 90);
    assert_true(duration_parse(SLICE("1.5m"), &seconds) && seconds == 90);
    assert_true(duration_parse(SLICE("7d"), &seconds) && seconds == 604800);
    const char *wrong[] = {"", "s", "-1s", "5ms", "1e300d", "1 h"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(duration_parse(slice_of(wrong[i]), &seconds));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_times_are_read),
        cmocka_unit_test(impossible_times_are_refused),
        cmocka_unit_test(texts_round_trip_and_sort_as_their_times),
        cmocka_unit_test(durations_take_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
