#include "runner/probe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "runner/report.h"

struct probe probe_of(const char *name, const struct probe_plan *plan)
{
    return (struct probe){name, plan, plan->command.count ? PROBE_UNDECIDED : PROBE_PASSING,
                          .due = clock_seconds() + (double)plan->initial_delay_seconds};
}

static void count_success(struct probe *p)
{
    p->failures = 0;
    if (++p->successes < p->plan->success_threshold)
        return;
    if (p->verdict == PROBE_FAILING)
        report_text(REPORT_NOTICE, "The %s probe passes again.", p->name);
    p->verdict = PROBE_PASSING;
}

static void count_failure(struct probe *p)
{
    p->successes = 0;
    if (++p->failures < p->plan->failure_threshold || p->verdict == PROBE_FAILING)
        return;
    p->verdict = PROBE_FAILING;
    report_text(REPORT_WARNING, "The %s probe has failed (%" PRIu64 " in a row): %s", p->name,
                p->failures, p->last_failure.message);
}

/* What it prints on success would fill the log. Its errors still go there. */
static bool exec_quietly(const void *argv, struct err *err)
{
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
    return step_exec(argv, err);
}

double probe_tend(struct probe *p, struct steps *s)
{
    if (!p->plan->command.count)
        return INFINITY;
    double now = clock_seconds();
    if (p->pid && now >= p->deadline) {
        kill(-p->pid, SIGKILL);
        p->pid = 0;
        err_format(&p->last_failure, ERR_DEADLINE_EXCEEDED, "%s took more than %" PRIu64 " s",
                   p->plan->command.items[0], p->plan->timeout_seconds);
        count_failure(p);
    } else if (!p->pid && now >= p->due) {
        p->due = now + (double)p->plan->period_seconds;
        p->deadline = now + (double)p->plan->timeout_seconds;
        if (!step_spawn(s, exec_quietly, p->plan->command.items, &p->pid, &p->last_failure)) {
            p->pid = 0;
            count_failure(p);
        }
        return now; /* it may have ended already, and starting it has then used up the signal */
    }
    return p->pid ? p->deadline : p->due;
}

void probe_take_exit(struct probe *p, pid_t pid, int wait_status)
{
    if (pid != p->pid)
        return;
    p->pid = 0;
    if (step_succeeded(p->plan->command.items[0], wait_status, &p->last_failure))
        count_success(p);
    else
        count_failure(p);
}
