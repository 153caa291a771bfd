/* The severity of the lines that real programs print. */
#include "platform/control/severity.h"
#include "support/test.h"

struct sample {
    enum severity severity;
    const char *line;
    const char *stored; /* if it is not the line */
};

static void check(enum log_stream stream, const struct sample *samples, size_t count)
{
    bool in_traceback = false;
    for (const struct sample *s = samples; s < samples + count; s++) {
        struct buf text = BUF_WITH_LIMIT(KIB);
        enum severity found = severity_of_line(stream, slice_of(s->line), &in_traceback, &text);
        if (found != s->severity)
            fail_with("\"%s\" is %d, not %d", s->line, found, s->severity);
        assert_slice_is(buf_slice(&text), s->stored ? s->stored : s->line);
        buf_fini(&text);
    }
}

static void marks_are_read_on_either_stream(void **state)
{
    static const struct sample samples[] = {
        {SEVERITY_WARNING, "warning: 3 rows have no label"},
        {SEVERITY_ERROR, "error: no such column"},
        {SEVERITY_ERROR, "train.py: error: the following arguments are required: --data"},
        {SEVERITY_CRITICAL, "fatal: not a git repository"},
        {SEVERITY_WARNING, "WARNING: Running pip as the 'root' user"},
        {SEVERITY_DEBUG, "DEBUG:urllib3:ERROR in the text"},
        {SEVERITY_ERROR, "2025-03-01 12:00:01,234 - train - ERROR - diverged"},
        {SEVERITY_WARNING, "2025-03-01 12:00:01,234 WARN slow"},
        {SEVERITY_CRITICAL, "[12:00:01] [CRITICAL] gone"},
        {SEVERITY_WARNING, "/opt/a.py:12: FutureWarning: this will change"},
        {SEVERITY_WARNING, "W0301 12:00:01.123456 140 loader.py:55] slow"},
        {SEVERITY_INFO, "I0301 12:00:01.123456 140 loader.py:55] ERROR count is 0"},
        {SEVERITY_ERROR, "[E301 12:00:01.123456 socket.cpp:1] timed out"},
        {SEVERITY_ERROR, "[E0301 12:00:01.123456 socket.cpp:1] timed out"},
        {SEVERITY_CRITICAL, "F20250301 12:00:01.123456 1 a.cc:2] Check failed"},
        {SEVERITY_WARNING, "2025-03-01 12:00:01.123456: W tensorflow/a.cc:64] no driver"},
    };
    check(STREAM_OUT, samples, COUNT_OF(samples));
    check(STREAM_ERROR, samples, COUNT_OF(samples));
}

static void progress_on_standard_error_is_no_error(void **state)
{
    static const struct sample samples[] = {
        {SEVERITY_INFO, ""},
        {SEVERITY_INFO, " 45%|####5     | 45/100 [00:01<00:01, 40.1it/s]"},
        {SEVERITY_INFO, "Collecting error-prone==1.0"},
        {SEVERITY_INFO, "epoch 3: error: 0.12"},
        {SEVERITY_INFO, "Error: 12.5%"},
        {SEVERITY_INFO, "mean squared error: 3"},
        {SEVERITY_INFO, "the test ERROR rate fell"},
        {SEVERITY_INFO, "ERROR_RATE=0.1"},
        {SEVERITY_INFO, "Errors: none"},
    };
    check(STREAM_ERROR, samples, COUNT_OF(samples));
}

static void a_traceback_is_an_error_to_its_last_line(void **state)
{
    static const struct sample samples[] = {
        {SEVERITY_ERROR, "Traceback (most recent call last):"},
        {SEVERITY_ERROR, "  File \"train.py\", line 1, in <module>"},
        {SEVERITY_ERROR, "    fit()"},
        {SEVERITY_ERROR, "ValueError: no rows"},
        {SEVERITY_INFO, "  carrying on"},
    };
    check(STREAM_ERROR, samples, COUNT_OF(samples));
}

static void json_lines_state_their_own(void **state)
{
    static const struct sample samples[] = {
        {SEVERITY_WARNING, "{\"severity\": \"warning\", \"message\": \"slow\"}", "slow"},
        {SEVERITY_NOTICE, "{\"time\": 1, \"severity\": \"NOTICE\", \"message\": \"a\\nb\"}",
         "a\nb"},
        {SEVERITY_ERROR, "{\"severity\": \"ERROR\", \"message\": \"diverged\", \"step\": 7}"},
        {SEVERITY_ERROR, "{\"severity\": \"ERROR\", \"message\": 7}"},
        {SEVERITY_INFO, "{\"severity\": \"mild\", \"message\": \"cough\"}"},
        {SEVERITY_INFO, "{\"severity\": \"ERROR\", \"message\": \"cut sh"},
    };
    check(STREAM_ERROR, samples, COUNT_OF(samples));
}

static void the_runners_words_are_not_searched(void **state)
{
    check(STREAM_NOTICE, &(struct sample){SEVERITY_INFO, "ERROR: is this image's name"}, 1);
    check(STREAM_WARNING, &(struct sample){SEVERITY_WARNING, "No limit is enforced."}, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_are_read_on_either_stream),
        cmocka_unit_test(progress_on_standard_error_is_no_error),
        cmocka_unit_test(a_traceback_is_an_error_to_its_last_line),
        cmocka_unit_test(json_lines_state_their_own),
        cmocka_unit_test(the_runners_words_are_not_searched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
