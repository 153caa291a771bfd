#include <stdio.h>
#include <time.h>

#include "base/timestamp.h"
#include "platform/control/schedule/cron.h"
#include "support/test.h"

static int64_t at(const char *text)
{
    int64_t time_us;
    require(timestamp_parse(slice_of(text), &time_us));
    return time_us / SECOND_US;
}

/* `times` ends in NULL. The first is where to start, and the others are the ticks after it. */
static void check_ticks(const char *text, const char *const *times)
{
    struct cron cron;
    struct err err;
    assert_ok(cron_parse(slice_of(text), &cron, &err));
    for (size_t i = 1; times[i]; i++) {
        int64_t before = at(times[i - 1]), tick = at(times[i]), found = cron_next(&cron, before);
        if (found != tick)
            fail_with("%s: %s, not %s", text, timestamp_format(found * SECOND_US).text, times[i]);
        assert_int_equal(cron_next(&cron, tick - 1), tick);
        assert_int_equal(cron_last(&cron, at(times[1]), tick), tick);
        if (i > 1)
            assert_int_equal(cron_last(&cron, at(times[1]), tick - 1), before);
    }
    cron_fini(&cron);
}

#define TICKS(text, ...) check_ticks(text, (const char *const[]){__VA_ARGS__, NULL})

static void fields_take_lists_ranges_steps_and_names(void **state)
{
    TICKS("* * * * *", "2031-04-17T23:58:30Z", "2031-04-17T23:59:00Z", "2031-04-18T00:00:00Z");
    TICKS("10-40/15,59 9 * * *", "2031-04-17T09:10:00Z", "2031-04-17T09:25:00Z",
          "2031-04-17T09:40:00Z", "2031-04-17T09:59:00Z", "2031-04-18T09:10:00Z");
    TICKS("\t0  20/2 ? * fri-SUN ", "2031-04-20T19:00:00Z", "2031-04-20T20:00:00Z",
          "2031-04-20T22:00:00Z", "2031-04-25T20:00:00Z");
    TICKS("0 0 * * 7", "2031-04-17T00:00:00Z", "2031-04-20T00:00:00Z");
    TICKS("0 0 31 */3 *", "2031-02-01T00:00:00Z", "2031-07-31T00:00:00Z", "2031-10-31T00:00:00Z");
    TICKS("*/20 0 0 * * *", "2031-04-17T00:00:20Z", "2031-04-17T00:00:40Z", "2031-04-18T00:00:00Z");
    TICKS("TZ=Asia/Kolkata @monthly", "2031-04-17T00:00:00Z", "2031-05-01T00:00:00+05:30");
    TICKS("0 0 29 feb *", "2096-02-29T00:00:00Z", "2104-02-29T00:00:00Z");
}

static void a_day_and_a_weekday_are_alternatives(void **state)
{
    TICKS("0 0 22 * MON", "2031-04-17T00:00:00Z", "2031-04-21T00:00:00Z", "2031-04-22T00:00:00Z",
          "2031-04-28T00:00:00Z");
}

static void a_time_that_the_clocks_jump_over_runs_once_at_the_jump(void **state)
{
    TICKS("CRON_TZ=America/New_York 15,45 2 * * *", "2031-03-08T02:30:00-05:00",
          "2031-03-08T02:45:00-05:00", "2031-03-09T03:00:00-04:00", "2031-03-10T02:15:00-04:00");
    TICKS("TZ=America/New_York 0 2,3 * * *", "2031-03-09T00:00:00-05:00",
          "2031-03-09T03:00:00-04:00", "2031-03-10T02:00:00-04:00");
    TICKS("TZ=Australia/Lord_Howe 15 2 * * *", "2051-10-01T00:00:00+10:30",
          "2051-10-01T02:30:00+11:00", "2051-10-02T02:15:00+11:00");
}

static void a_time_that_comes_twice_runs_the_first_time(void **state)
{
    TICKS("TZ=Europe/Paris 0,30 2 * * *", "2031-10-26T00:00:00+02:00", "2031-10-26T02:00:00+02:00",
          "2031-10-26T02:30:00+02:00", "2031-10-27T02:00:00+01:00");
    TICKS("TZ=Europe/Paris 30 2 * * *", "2031-10-26T02:10:00+01:00", "2031-10-27T02:30:00+01:00");
}

static void an_hourly_schedule_keeps_its_rhythm_through_both(void **state)
{
    TICKS("TZ=Europe/Paris 30 * * * *", "2031-10-26T01:30:00+02:00", "2031-10-26T02:30:00+02:00",
          "2031-10-26T02:30:00+01:00", "2031-10-26T03:30:00+01:00");
    TICKS("TZ=Europe/Paris 30 * * * *", "2031-03-30T01:30:00+01:00", "2031-03-30T03:30:00+02:00");
}

static void mistakes_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"", "five fields"},
        {"* * * *", "and has 4"},
        {"@reboot", "five fields"},
        {"60 * * * *", "the minute: \"60\" is not a number from 0 to 59"},
        {"1, * * * *", "the minute: \"\""},
        {"* 5-3 * * *", "the hour: the range from 5 to 3 runs backwards"},
        {"*/0 * * * *", "the step \"0\""},
        {"* * 0 * *", "the day of the month"},
        {"* * * * monday", "nor a name of three letters"},
        {"0 0 30 2 *", "no such day"},
        {"TZ=Mars/Olympus * * * * *", "no time zone \"Mars/Olympus\""},
        {"TZ=Europe * * * * *", "no time zone"},
        {"TZ=Europe/../UTC * * * * *", "no time zone"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cron cron;
        struct err err;
        assert_fails(cron_parse(slice_of(cases[i][0]), &cron, &err), ERR_INVALID_ARGUMENT,
                     cases[i][1]);
        cron_fini(&cron);
    }
}

static long offset_by_libc(int64_t time)
{
    struct tm date;
    return localtime_r(&(time_t){time}, &date)->tm_gmtoff;
}

/* From 2037 on, the files give a rule and no list. These have every form of one. */
static void zones_agree_with_the_c_library(void **state)
{
    static const char *const names[] = {
        "America/New_York", "Europe/Dublin",  "Australia/Lord_Howe", "America/Nuuk",
        "America/Santiago", "Asia/Jerusalem", "Africa/Casablanca",   "Pacific/Apia",
        "Pacific/Chatham",  "Asia/Kathmandu", "Antarctica/Troll",    "Etc/GMT+5"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct err err;
        struct zone *zone = zone_open(slice_of(names[i]), &err);
        assert_ok(zone);
        setenv("TZ", names[i], true);
        tzset();
        for (int64_t time = 0, end = at("2110-01-01T00:00:00Z"); time < end;) {
            struct era era = zone_era_at(zone, time);
            assert_true(era.start <= time && time < era.end);
            assert_int_equal(era.offset, offset_by_libc(time));
            time = MIN(era.end, time + INT64_C(50) * DAY_SECONDS);
            assert_int_equal(era.offset, offset_by_libc(time - 1));
        }
        zone_close(zone);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_take_lists_ranges_steps_and_names),
        cmocka_unit_test(a_day_and_a_weekday_are_alternatives),
        cmocka_unit_test(a_time_that_the_clocks_jump_over_runs_once_at_the_jump),
        cmocka_unit_test(a_time_that_comes_twice_runs_the_first_time),
        cmocka_unit_test(an_hourly_schedule_keeps_its_rhythm_through_both),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(zones_agree_with_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
