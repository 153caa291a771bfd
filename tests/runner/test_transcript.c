/* A replica's log: how output is cut into lines, and what is kept when it does not fit. */
#include <sys/stat.h>

#include "base/timestamp.h"
#include "runner/transcript.h"
#include "support/disk.h"
#include "support/gang_rig.h"
#include "support/scratch.h"
#include "support/test.h"

static struct transcript writer;
static struct buf lines;

static void begin(uint64_t most_bytes)
{
    struct err err;
    scratch_remove("log");
    assert_ok(transcript_open(&writer, scratch_path("log").text, most_bytes, &err));
}

static void feed(int64_t time_us, const char *text)
{
    transcript_feed(&writer, STREAM_OUT, time_us, slice_of(text));
}

static void feed_numbers(int from, int to)
{
    for (int i = from; i <= to; i++)
        feed(1, path_format("%d\n", i).text);
}

static void add_line(void *context, enum log_stream stream, int64_t time_us, struct slice line)
{
    buf_printf(&lines, "%s%.*s|", stream == STREAM_OUT ? "" : "!", (int)line.size, line.data);
}

/* Each line ends in a bar, and those that are not output begin with "!". */
static const char *finish(void)
{
    transcript_close(&writer);
    struct buf file = disk_contents(scratch_path("log").text);
    buf_fini(&lines);
    lines = BUF_WITH_LIMIT(16 * MIB);
    assert_int_equal(transcript_parse(buf_slice(&file), add_line, NULL), file.size);
    buf_fini(&file);
    return buf_string(&lines);
}

static void joins_pieces_and_keeps_streams_apart(void **state)
{
    begin(MIB);
    feed(1, "on");
    transcript_feed(&writer, STREAM_ERROR, 2, SLICE("other\n"));
    feed(3, "e\r");
    feed(4, "\n\n 12 w forged\nlast");
    transcript_say(&writer, STREAM_NOTICE, "a\nb");
    assert_string_equal(finish(), "!other|one|| 12 w forged|!a b|last|");
}

static void keeps_one_state_of_a_progress_bar_each_second(void **state)
{
    begin(MIB);
    for (int percent = 0; percent <= 100; percent++)
        feed(SECOND_US + percent * SECOND_US / 40, path_format("\r%d%%", percent).text);
    feed(4 * SECOND_US, "\ndone\r");
    assert_string_equal(finish(), "0%|40%|80%|100%|done|");
}

static void splits_a_long_line_between_characters(void **state)
{
    begin(MIB);
    for (size_t i = 0; i < TRANSCRIPT_LINE_BYTES - 2; i++)
        feed(1, "a");
    feed(1, "€uro\n");
    assert_string_equal(finish() + TRANSCRIPT_LINE_BYTES - 3, "a|€uro|");
}

/* Checks that the numbers up to `last` are each either there, in order, or counted as missing. */
static void assert_accounts_for(const char *log, long last)
{
    long next = 1;
    for (; *log; log = strchr(log, '|') + 1) {
        if (*log == '!')
            next += strtol(log + 1, NULL, 10);
        else
            assert_int_equal(strtol(log, NULL, 10), next++);
    }
    assert_int_equal(next, last + 1);
}

static void keeps_the_end_of_a_log_past_its_cap(void **state)
{
    begin(MIB / 8);
    feed_numbers(1, 50000);
    const char *log = finish();
    assert_contains(log, "!The log has reached its limit of 0.125 MiB");
    assert_contains(log, "lines are missing here, since the log was at its limit.|");
    assert_contains(log, "|49999|50000|");
    assert_accounts_for(log, 50000);
    assert_true(writer.size < TRANSCRIPT_TAIL_BYTES + 8 * KIB);
}

static void goes_on_after_a_full_disk(void **state)
{
    begin(16 * MIB);
    disk_limit(1001);
    feed_numbers(1, 20000);
    disk_unlimit();
    feed_numbers(20001, 20010);
    const char *log = finish();
    assert_contains(log, "lines are missing here, since the disk was full.|");
    assert_contains(log, "|20009|20010|");
    assert_accounts_for(log, 20010);
}

static void passes_over_damage(void **state)
{
    static char zeros[TRANSCRIPT_RECORD_BYTES];
    buf_fini(&lines);
    lines = BUF_WITH_LIMIT(KIB);
    assert_int_equal(transcript_parse((struct slice){zeros, sizeof zeros}, add_line, NULL),
                     sizeof zeros);
    assert_int_equal(
        transcript_parse(SLICE("1 x a\n-1 o b\n2 o c\n3 o unfinished"), add_line, NULL), 19);
    assert_string_equal(buf_string(&lines), "c|");
}

static void a_rolling_log_keeps_its_newest_lines_in_bounded_room(void **state)
{
    begin(64 * KIB);
    writer.rolls = true;
    feed_numbers(1, 20000);
    struct stat file;
    assert_int_equal(fstat(writer.fd, &file), 0);
    const char *log = finish();
    if (!writer.rolls) {
        print_message("files cannot have holes here\n");
        skip();
    }
    assert_true(file.st_size > 128000 && file.st_blocks * 512 < 64000);
    assert_contains(log, "|19900|19901|");
    assert_contains(log, "|20000|");
    assert_null(strstr(log, "limit"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joins_pieces_and_keeps_streams_apart),
        cmocka_unit_test(keeps_one_state_of_a_progress_bar_each_second),
        cmocka_unit_test(splits_a_long_line_between_characters),
        cmocka_unit_test(keeps_the_end_of_a_log_past_its_cap),
        cmocka_unit_test(goes_on_after_a_full_disk),
        cmocka_unit_test(passes_over_damage),
        cmocka_unit_test(a_rolling_log_keeps_its_newest_lines_in_bounded_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
