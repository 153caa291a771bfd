#include "runner/warm_start.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "runner/descendants.h"
#include "runner/door.h"
#include "runner/report.h"
#include "standby/witness.h"

#define IMPORT_SECONDS 600
#define ANSWER_SECONDS 30

/* Each packet on the channel begins with one of these. */
enum { SAYS_YES = 'y', SAYS_NO = 'n' };
enum { CHANNEL_FD = WITNESS_FD - 1 };

struct answer {
    char packet[REPORT_MAX_BYTES];
    struct slice contents;
};

struct launch {
    const struct run_plan *plan;
    int channel, notes;
};

static bool exec_python(const void *context, struct err *err)
{
    const struct launch *l = context;
    if (dup2(l->channel, CHANNEL_FD) < 0 || dup2(l->notes, WITNESS_FD) < 0 ||
        setenv("LD_PRELOAD", STANDBY_WITNESS, 1) != 0 || setenv(WITNESS_VARIABLE, "1", 1) != 0)
        return err_system(err, "cannot set Python up");
    return step_exec(l->plan->command.items, err);
}

static bool start(struct steps *s, struct warm_python *python, struct err *err)
{
    int pair[2];
    *python = (struct warm_python){.env = s->plan.job.env};
    if ((python->notes = memfd_create("standby", MFD_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return err_system(err, "cannot make a channel to Python");
    python->channel = pair[0];
    bool ok = step_spawn(s, exec_python, &(struct launch){&s->plan, pair[1], python->notes},
                         &python->pid, err);
    close(pair[1]);
    return ok;
}

static bool check_alive(const struct warm_python *python, struct err *err)
{
    int status;
    pid_t reaped = waitpid(python->pid, &status, WNOHANG);
    if (reaped == 0)
        return true;
    return (reaped < 0 || step_succeeded("its Python", status, err)) &&
           err_set(err, ERR_ABORTED, "its Python ended");
}

/* Fails unless Python says yes. A process that it has forked may keep the channel open. */
static bool hear(struct steps *s, const struct warm_python *python, int seconds, struct answer *a,
                 struct err *err)
{
    ssize_t got = -1;
    for (double end = clock_seconds() + seconds; got <= 0;) {
        double left = end - clock_seconds();
        if (left <= 0)
            return err_set(err, ERR_ABORTED, "its Python did not answer in %d s", seconds);
        if (step_await(s, got ? python->channel : -1, (int)(left * 1000) + 1))
            got = recv(python->channel, a->packet, sizeof a->packet, MSG_TRUNC);
        if (got <= 0 && !check_alive(python, err))
            return false;
    }
    if ((size_t)got > sizeof a->packet)
        return err_set(err, ERR_ABORTED, "its modules read too many variables");
    a->contents = (struct slice){a->packet + 1, (size_t)got - 1};
    return a->packet[0] == SAYS_YES ||
           err_set(err, ERR_ABORTED, "%.*s", (int)a->contents.size, a->contents.data);
}

static void prompt(const struct warm_python *python)
{
    send(python->channel, &(char){SAYS_YES}, 1, MSG_NOSIGNAL);
}

static bool take_replica(struct steps *s, struct err *err)
{
    int fds[DOOR_DESCRIPTORS];
    if (door_receive(LISTENER_FD, &(char){0}, 1, fds) <= 0)
        return err_set(err, ERR_ABORTED, "its runner has gone");
    dup2(fds[DOOR_CLAIM], CLAIM_FD);
    dup2(fds[DOOR_ORDERS], PLAN_FD);
    door_close_all(fds);
    if (!run_plan_read(&s->arena, PLAN_FD, &s->plan, err))
        return false;
    environ = (char **)s->plan.job.env.items;
    report_send(REPORT_TAKEN, SLICE(""));
    return true;
}

bool warm_python_wait(struct steps *s, struct warm_python *python, struct err *err)
{
    struct answer answer;
    if (!start(s, python, err) || !hear(s, python, IMPORT_SECONDS, &answer, err))
        return false;
    report_send(REPORT_WAITING, answer.contents);
    while (check_alive(python, err))
        if (step_await(s, LISTENER_FD, -1))
            return take_replica(s, err);
    return false;
}

/* The standby's variables, the replica's, and its command: lists of words that each end in a NUL,
 * and each after its length. */
static bool write_request(const struct run_plan *plan, const struct warm_python *python,
                          struct err *err)
{
    struct words now = {(const char **)environ}; /* the plan's, and the secrets */
    while (environ[now.count])
        now.count++;
    const struct words *lists[] = {&python->env, &now, &plan->command};
    struct buf text = BUF_WITH_LIMIT(2 * RUN_PLAN_MAX_BYTES);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        buf_printf(&text, "%zu%c", lists[i]->count, '\0');
        for (size_t j = 0; j < lists[i]->count; j++)
            buf_printf(&text, "%s%c", lists[i]->items[j], '\0');
    }
    bool ok = buf_check(&text, "the command", err) &&
              ((ftruncate(python->notes, 0) == 0 && lseek(python->notes, 0, SEEK_SET) == 0) ||
               err_system(err, "cannot pass the command on")) &&
              file_write_all(python->notes, buf_slice(&text), "the command", err);
    buf_fini(&text);
    return ok;
}

bool warm_python_run(struct steps *s, struct warm_python *python)
{
    struct answer answer;
    struct err why;
    bool is_warm = !s->is_ending && write_request(&s->plan, python, &why);
    if (is_warm) {
        prompt(python);
        is_warm = hear(s, python, ANSWER_SECONDS, &answer, &why) && !s->is_ending;
    }
    if (is_warm) {
        report_send(REPORT_WARM, answer.contents);
        prompt(python);
    } else {
        descendants_end();
        if (!s->is_ending)
            report_text(REPORT_NOTICE, COLD_START_FORMAT, why.message);
    }
    close(python->channel);
    close(python->notes);
    return is_warm;
}
