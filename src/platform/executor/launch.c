#include "platform/executor/launch.h"
#include "base/number.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/unix_socket.h"
#include "platform/executor/engine.h"
#include "runner/claim.h"
#include "runner/confidant.h"
#include "runner/descendants.h"
#include "runner/door.h"
#include "runner/keeper.h"
#include "runner/pod.h"
#include "runner/portage.h"
#include "runner/protocol.h"

#define KILL_SECONDS 10.0
#define KILL_PAUSE_US 5000
#define PROCESS_NAME_BYTES 15 /* the kernel keeps no more */

/* It is not synced, since only the runner that we start now will run it. */
static bool write_plan(const char *stem, const struct run_plan *plan, struct err *err)
{
    struct path path = path_format("%s" PLAN_SUFFIX, stem);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_system(err, "cannot write %s", path.text);
    struct buf text = BUF_WITH_LIMIT(RUN_PLAN_MAX_BYTES);
    run_plan_format(plan, &text);
    bool ok = buf_check(&text, "the replica's plan", err) &&
              file_write_all(fd, buf_slice(&text), path.text, err);
    buf_fini(&text);
    close(fd);
    return ok;
}

/* For reading too, so that opening does not wait and writing raises no SIGPIPE. */
static int open_fifo(const char *path)
{
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

/* `listener` and `secrets` may be -1. */
static bool spawn_as(const char *const *argv, const char *const *env, int claim, int fifo,
                     int listener, int secrets, struct err *err)
{
    const char *runner = argv[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* By way of numbers that none has, in case one of the three is in another's place. */
    int spare = MAX(MAX(claim, fifo), MAX(MAX(listener, secrets), LISTENER_FD)) + 1;
    if (secrets >= 0)
        posix_spawn_file_actions_adddup2(&actions, secrets, spare + 2);
    posix_spawn_file_actions_adddup2(&actions, fifo, spare);
    if (listener >= 0)
        posix_spawn_file_actions_adddup2(&actions, listener, spare + 1);
    else
        posix_spawn_file_actions_addopen(&actions, spare + 1, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, claim, CLAIM_FD);
    posix_spawn_file_actions_adddup2(&actions, spare, PARENT_FD);
    posix_spawn_file_actions_adddup2(&actions, spare + 1, LISTENER_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    if (secrets >= 0)
        posix_spawn_file_actions_adddup2(&actions, spare + 2, STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    pid_t pid;
    int failure =
        posix_spawn(&pid, runner, &actions, &attributes, (char *const *)argv, (char *const *)env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    if (failure)
        return err_system(err, "cannot run %s", runner);
    int status = 0; /* it forks and exits at once */
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status == 0 || err_set(err, ERR_UNAVAILABLE, "%s could not start a process", runner);
}

static bool spawn(const char *runner, const char *stem, int claim, int fifo, int listener,
                  int secrets, struct err *err)
{
    return spawn_as((const char *[]){runner, "run", stem, NULL}, (const char *[]){NULL}, claim,
                    fifo, listener, secrets, err);
}

static int make_fifo(const char *stem, struct err *err)
{
    struct path path = path_format("%s" STOP_SUFFIX, stem);
    int fifo = mkfifo(path.text, 0600) == 0 || errno == EEXIST ? open_fifo(path.text) : -1;
    if (fifo < 0)
        err_format_errno(err, "cannot make %s", path.text);
    return fifo;
}

static bool listen_at(const char *path, int *fd, struct err *err)
{
    return !path || (*fd = unix_socket_listen(path)) >= 0 ||
           err_system(err, "cannot listen on %s", path);
}

/* Without a door, it spawns a runner. */
static bool launch(const char *stem, const struct run_plan *plan, int door, struct err *err)
{
    int claim;
    if (!claim_take(path_format("%s" CLAIM_SUFFIX, stem).text, &claim, err))
        return false;
    if (claim < 0)
        return true;
    int fifo = make_fifo(stem, err), listener = -1, secrets = -1;
    bool ok = fifo >= 0 && listen_at(plan->service.socket, &listener, err) &&
              write_plan(stem, plan, err) &&
              (!plan->has_secrets || (secrets = confidant_pack(&plan->secrets, err)) >= 0) &&
              (door < 0 ? spawn(plan->runner, stem, claim, fifo, listener, secrets, err)
                        : door_send(door, slice_of(stem),
                                    (int[]){claim, fifo, secrets >= 0 ? secrets : fifo}) ||
                              err_set(err, ERR_UNAVAILABLE, "the standby had just ended"));
    if (secrets >= 0)
        close(secrets);
    if (listener >= 0)
        close(listener);
    if (fifo >= 0)
        close(fifo);
    close(claim);
    return ok;
}

bool launch_runner(const char *stem, const struct run_plan *plan, struct err *err)
{
    return launch(stem, plan, -1, err);
}

bool launch_through_door(const char *stem, const struct run_plan *plan, int door, struct err *err)
{
    return launch(stem, plan, door, err);
}

bool launch_standby(const char *stem, const struct run_plan *plan, int *door, struct err *err)
{
    int claim, pair[2];
    *door = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return err_system(err, "cannot make a socket");
    *door = pair[0];
    bool ok = claim_take(path_format("%s" CLAIM_SUFFIX, stem).text, &claim, err) &&
              write_plan(stem, plan, err) && spawn(plan->runner, stem, claim, pair[1], -1, -1, err);
    if (claim >= 0)
        close(claim);
    close(pair[1]);
    return ok;
}

bool launch_attendant(const char *stem, const char *runner, const struct words *command,
                      const struct words *env, int input, int news_fd, struct err *err)
{
    int claim;
    if (!claim_take(path_format("%s" CLAIM_SUFFIX, stem).text, &claim, err))
        return false;
    if (claim < 0)
        return true;
    struct arena arena = {0};
    struct words argv = {0};
    WORDS_ADD(&arena, &argv, runner, "attend", stem);
    words_add_each(&arena, &argv, command->items);
    int fifo = make_fifo(stem, err);
    bool ok = fifo >= 0 && spawn_as(argv.items, env->items, claim, fifo, news_fd, input, err);
    if (fifo >= 0)
        close(fifo);
    close(claim);
    arena_fini(&arena);
    return ok;
}

void launch_request_stop(const char *fifo, double grace_seconds)
{
    int fd = open_fifo(fifo);
    if (fd < 0)
        return;
    /* If the FIFO is full, it is full of such requests. */
    while (write(fd, &grace_seconds, sizeof grace_seconds) < 0 && errno == EINTR)
        continue;
    close(fd);
}

void launch_clean_up(const char *plan_path, bool only_processes)
{
    int fd = open(plan_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    struct arena arena = {0};
    struct run_plan plan;
    struct err err;
    if (run_plan_read(&arena, fd, &plan, &err)) {
        engine_sweep(&plan, fd);
        if (!only_processes && plan.container.pin) /* by now the server has stored it */
            unlink(plan.container.pin);
        if (only_processes)
            cgroup_remove(&plan.cgroup);
        else if (!run_plan_clean_up(&plan, &err))
            log_warning("%s", err.message);
    }
    arena_fini(&arena);
    close(fd);
}

static bool has_processes(const char *stem)
{
    struct replica_status status;
    struct err ignored;
    return claim_read(path_format("%s" CLAIM_SUFFIX, stem).text, &status, &ignored) &&
           (status.phase == REPLICA_PREPARING || status.phase == REPLICA_RUNNING);
}

void launch_kill_all(const struct words *stems)
{
    for (size_t i = 0; i < stems->count; i++)
        launch_request_stop(path_format("%s" STOP_SUFFIX, stems->items[i]).text, 0);
    double deadline = clock_seconds() + KILL_SECONDS;
    for (size_t i = 0; i < stems->count; i++) {
        while (has_processes(stems->items[i]) && clock_seconds() < deadline)
            usleep(KILL_PAUSE_US);
        launch_clean_up(path_format("%s" PLAN_SUFFIX, stems->items[i]).text, false);
    }
}

bool launch_cpu_seconds(const char *plan_path, double *seconds)
{
    int fd = open(plan_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct arena arena = {0};
    struct run_plan plan;
    struct err ignored;
    struct flock runner = {.l_type = F_WRLCK}; /* which holds a lock on its plan while it lives */
    bool ok = fcntl(fd, F_GETLK, &runner) == 0 && runner.l_type != F_UNLCK &&
              run_plan_read(&arena, fd, &plan, &ignored);
    if (ok && plan.container.door) {
        struct path file = path_format("%s" POD_CPU_SUFFIX, plan.container.door);
        ok = number_parse(slice_trim(slice_of(kernel_file_read("", file.text).text)), seconds);
    } else if (ok && plan.container.folder) {
        long first = strtol(kernel_file_read(plan.container.folder, KEEPER_PID).text, NULL, 10);
        *seconds = first > 0 ? descendants_cpu_seconds((pid_t)first, NULL) : 0;
        ok = first > 0;
    } else if (ok && !cgroup_cpu_seconds(&plan.cgroup, seconds)) {
        *seconds = descendants_cpu_seconds(runner.l_pid, plan.cgroup.cpu_folder);
        ok = runner.l_pid > 0; /* else it is in a PID namespace that we cannot see */
    }
    arena_fini(&arena);
    close(fd);
    return ok;
}

void launch_reap_orphans(void)
{
    /* We look before we reap, since another part of the program may be waiting for a child. As a
     * container's first process we inherit every orphan, and one left would block the rest. */
    for (siginfo_t dead = {0};
         waitid(P_ALL, 0, &dead, WEXITED | WNOHANG | WNOWAIT) == 0 && dead.si_pid;
         dead.si_pid = 0) {
        struct kernel_text name =
            kernel_file_read(path_format("/proc/%d", dead.si_pid).text, "comm");
        if (getpid() != 1 && strncmp(name.text, RUNNER_NAME, PROCESS_NAME_BYTES) != 0 &&
            strcmp(name.text, "bwrap\n") != 0 && strcmp(name.text, PORTER_NAME "\n") != 0)
            return;
        waitpid(dead.si_pid, NULL, WNOHANG);
    }
}
