/* Schedules that tick each minute, on a clock that the test moves. */
#include "base/buf.h"
#include "platform/control/schedule/timetable.h"
#include "support/test.h"

#define MINUTE INT64_C(60)

struct scene {
    struct timetable table;
    int64_t from, until;   /* when the server is up */
    int64_t start_seconds; /* that each run takes to start */
    int64_t run_seconds;   /* and to end */
};

static struct run_counts count_runs(const struct scene *s, const int64_t *begun, int64_t now)
{
    struct run_counts runs = {0};
    for (int64_t i = 0; i < s->table.runs_begun; i++) {
        runs.starting += now < begun[i] + s->start_seconds;
        runs.active += now < begun[i] + s->run_seconds;
    }
    return runs;
}

/* `expected` has TICK@SECOND for each run, -TICK for each skip and end@SECOND, with ticks in
 * minutes. */
static void check_story(struct scene s, const char *expected)
{
    struct err err;
    assert_ok(cron_parse(SLICE("* * * * *"), &s.table.cron, &err));
    s.table.next = MINUTE;
    s.table.end = s.table.end ? s.table.end : CRON_NEVER;
    struct buf story = BUF_WITH_LIMIT(KIB);
    int64_t begun[32] = {0};
    for (int64_t now = s.from; now <= s.until;) {
        struct decision d = timetable_decide(&s.table, now, count_runs(&s, begun, now));
        if (d.move == MOVE_COMPLETE) {
            buf_printf(&story, "end@%d ", (int)now);
            break;
        }
        if (d.move == MOVE_START) {
            begun[s.table.runs_begun] = now;
            buf_printf(&story, "%d@%d ", (int)(d.time / MINUTE), (int)now);
        } else if (d.move == MOVE_SKIP) {
            buf_printf(&story, "-%d ", (int)(d.time / MINUTE));
        }
        if (d.move == MOVE_START || d.move == MOVE_SKIP)
            timetable_pass(&s.table, d.time, d.move == MOVE_START);
        else
            now = d.move == MOVE_SLEEP ? d.time : now + 1;
    }
    assert_slice_is(slice_trim(buf_slice(&story)), expected);
    buf_fini(&story);
    cron_fini(&s.table.cron);
}

static void it_ends_at_its_count_or_its_time(void **state)
{
    check_story((struct scene){{.most_runs = 2}, .until = 999}, "1@60 2@120 end@120");
    check_story((struct scene){{.end = 150}, .until = 999}, "1@60 2@120 end@150");
    check_story((struct scene){{.end = 120}, .until = 999}, "1@60 2@120 end@120");
    check_story((struct scene){{.end = 30}, .until = 999}, "end@30");
}

static void a_tick_with_no_room_is_skipped_and_is_not_a_run(void **state)
{
    check_story(
        (struct scene){{.most_runs = 2, .most.active = 1}, .until = 999, .run_seconds = 130},
        "1@60 -2 -3 4@240 end@240");
}

static void only_runs_that_have_yet_to_start_count_as_starting(void **state)
{
    struct scene s = {{.most.starting = 1}, .until = 180, .start_seconds = 1, .run_seconds = 999};
    check_story(s, "1@60 2@120 3@180");
    s.start_seconds = 70;
    check_story(s, "1@60 -2 3@180");
}

static void a_queued_tick_waits_for_room_even_past_the_end(void **state)
{
    check_story((struct scene){{.end = 200, .most.active = 1, .owed_until = CRON_NEVER},
                               .until = 999,
                               .run_seconds = 130},
                "1@60 2@190 3@320 end@320");
}

static void after_an_outage_only_the_last_tick_runs_unless_they_queue(void **state)
{
    check_story((struct scene){.from = 200, .until = 240}, "3@200 4@240");
    check_story((struct scene){{.end = 130}, .from = 200, .until = 240}, "2@200 end@200");
    check_story((struct scene){{.owed_until = CRON_NEVER}, .from = 200, .until = 240},
                "1@200 2@200 3@200 4@240");
    check_story((struct scene){.from = 600000030, .until = 600000030}, "10000000@600000030");
}

static void a_catch_up_runs_the_missed_ticks_before_any_new_one(void **state)
{
    check_story(
        (struct scene){
            {.most.active = 1, .owed_until = 130}, .from = 130, .until = 240, .run_seconds = 55},
        "1@130 2@185 -3 4@240");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_ends_at_its_count_or_its_time),
        cmocka_unit_test(a_tick_with_no_room_is_skipped_and_is_not_a_run),
        cmocka_unit_test(only_runs_that_have_yet_to_start_count_as_starting),
        cmocka_unit_test(a_queued_tick_waits_for_room_even_past_the_end),
        cmocka_unit_test(after_an_outage_only_the_last_tick_runs_unless_they_queue),
        cmocka_unit_test(a_catch_up_runs_the_missed_ticks_before_any_new_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
