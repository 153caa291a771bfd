#include "runner/attendant.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/timestamp.h"
#include "runner/claim.h"

#define KILL_SECONDS 40.0 /* srun waits 32 s for a step that it has aborted */

static _Noreturn void become(const char *stem, char **command)
{
    int log = open(path_format("%s" LOG_SUFFIX, stem).text, O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir("/") == 0)
        execv(command[0], command);
    perror(command[0]);
    _exit(127);
}

/* Returns the command's wait status. */
static int attend(pid_t command, int signal_fd)
{
    double deadline = INFINITY;
    int status, next_signal = SIGTERM;
    while (waitpid(command, &status, WNOHANG) == 0) {
        if (clock_seconds() >= deadline) {
            kill(command, next_signal);
            next_signal = SIGKILL;
            deadline = clock_seconds() + KILL_SECONDS;
        }
        struct pollfd sources[] = {{signal_fd, POLLIN}, {PARENT_FD, POLLIN}};
        poll(sources, COUNT_OF(sources),
             isinf(deadline) ? -1 : (int)ceil(fmax(deadline - clock_seconds(), 0) * 1000));
        for (struct signalfd_siginfo signal; read(signal_fd, &signal, sizeof signal) > 0;)
            if (signal.ssi_signo == SIGTERM && next_signal == SIGTERM)
                deadline = 0;
        for (double grace; read(PARENT_FD, &grace, sizeof grace) == sizeof grace;)
            if (next_signal == SIGTERM)
                deadline = fmin(deadline, clock_seconds() + grace);
    }
    return status;
}

static int watch_signals(void)
{
    sigset_t all, watched;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGTERM);
    return signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC);
}

int attendant_main(const char *stem, char **command)
{
    closefrom(FIRST_FREE_FD);
    pid_t attendant = fork(); /* the server waits for us, and our child is nothing to it */
    if (attendant != 0)
        return attendant < 0;
    setsid();
    int signal_fd = watch_signals();
    struct replica_status status = {REPLICA_RUNNING, .start_time_us = timestamp_now()};
    struct err ignored; /* the claim then says that it is absent or lost, which is the truth */
    if (signal_fd < 0 || !claim_write(CLAIM_FD, &status, &ignored))
        return 1;
    pid_t child = fork();
    if (child == 0)
        become(stem, command);
    if (child < 0)
        return 1;
    close(STDIN_FILENO);
    int outcome = attend(child, signal_fd);
    status.phase = REPLICA_ENDED;
    status.end = WIFEXITED(outcome) ? END_EXITED : END_SIGNALLED;
    status.code = WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome);
    status.end_time_us = timestamp_now();
    bool ok = claim_write(CLAIM_FD, &status, &ignored);
    eventfd_write(ATTENDANT_NEWS_FD, 1);
    return !ok;
}
