/* A request to stop cannot be taken back, so each case runs in a child process. */
#include "base/stop.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

enum outcome { CARRIES_ON, STOPS, CONFUSED, KILLED };

static enum outcome react(int first, int second)
{
    struct err err;
    stop_catch_signals();
    raise(first);
    raise(second);
    bool readable = poll(&(struct pollfd){stop_descriptor(), POLLIN}, 1, 0) == 1;
    if (stop_check(&err))
        return readable ? CONFUSED : CARRIES_ON;
    return readable && err.code == ERR_CANCELLED ? STOPS : CONFUSED;
}

/* 0 is no signal. */
static enum outcome outcome_of(int first, int second, sighandler_t on_hangup)
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGHUP, on_hangup);
        _exit((int)react(first, second));
    }
    int status = 0;
    require(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? (enum outcome)WEXITSTATUS(status) : KILLED;
}

static void test_signals_become_a_request(void **state)
{
    assert_int_equal(outcome_of(0, 0, SIG_DFL), CARRIES_ON);
    assert_int_equal(outcome_of(SIGINT, 0, SIG_DFL), STOPS);
    assert_int_equal(outcome_of(SIGHUP, 0, SIG_DFL), STOPS);
    assert_int_equal(outcome_of(SIGTERM, SIGTERM, SIG_DFL), STOPS);
}

static void test_a_second_interrupt_ends_the_process(void **state)
{
    assert_int_equal(outcome_of(SIGINT, SIGINT, SIG_DFL), KILLED);
}

static void test_nohup_is_respected(void **state)
{
    assert_int_equal(outcome_of(SIGHUP, 0, SIG_IGN), CARRIES_ON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_signals_become_a_request),
        cmocka_unit_test(test_a_second_interrupt_ends_the_process),
        cmocka_unit_test(test_nohup_is_respected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
