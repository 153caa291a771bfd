#include "platform/executor/consult.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static bool spawn(const char *const *argv, const char *const *env, int input, int output,
                  pid_t *pid, struct err *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    errno =
        posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv, (char *const *)env);
    bool ok = !errno || err_system(err, "cannot run %s", argv[0]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return ok;
}

/* Until its output closes. Returns false if that is not in time. */
static bool collect(int output, double seconds, struct buf *answer)
{
    double deadline = clock_seconds() + seconds;
    char bytes[16 * KIB];
    for (double left; (left = deadline - clock_seconds()) > 0;) {
        if (poll(&(struct pollfd){output, POLLIN}, 1, (int)(left * 1000) + 1) <= 0)
            continue;
        ssize_t got = read(output, bytes, sizeof bytes);
        if (got <= 0)
            return true;
        buf_add(answer, (struct slice){bytes, (size_t)got});
    }
    return false;
}

bool consult(const char *const *argv, const char *const *env, const json_t *request, double seconds,
             struct buf *answer, struct err *err)
{
    int input = memfd_create("request", MFD_CLOEXEC), output[2] = {-1, -1};
    pid_t pid;
    bool ok = (input >= 0 && (!request || json_dumpfd(request, input, JSON_COMPACT) == 0) &&
               lseek(input, 0, SEEK_SET) == 0 && pipe2(output, O_CLOEXEC) == 0) ||
              err_system(err, "cannot write a request");
    ok = ok && spawn(argv, env, input, output[1], &pid, err);
    close(input);
    close(output[1]);
    if (ok) {
        ok = collect(output[0], seconds, answer) ||
             err_set(err, ERR_UNAVAILABLE, "it gave no answer in %g s", seconds);
        kill(pid, SIGKILL); /* it has had its say */
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    close(output[0]);
    return ok;
}
