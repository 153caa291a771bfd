#include "runner/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/tree.h"
#include "base/unix_socket.h"
#include "runner/pull.h"
#include "runner/report.h"

#define LINGER_SECONDS 10  /* for a container to end by itself, once the runner has let go */
#define REMOVAL_SECONDS 60 /* for the engine to remove one */
#define VERDICT_SECONDS 20 /* for Kubernetes to tell the server why a container has vanished */
#define EXIT_PAUSE_US 5000

/* Says whether the child exited with 0 in time. In either case it is gone. */
static bool await_exit(pid_t pid, double seconds)
{
    int status = 1;
    for (double deadline = clock_seconds() + seconds; waitpid(pid, &status, WNOHANG) == 0;) {
        if (clock_seconds() > deadline)
            kill(pid, SIGKILL);
        usleep(EXIT_PAUSE_US);
    }
    return status == 0;
}

static void remove_container(const struct container_plan *c)
{
    pid_t pid = fork();
    if (pid == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        int nowhere = open("/dev/null", O_RDWR);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(nowhere, fd);
        closefrom(STDERR_FILENO + 1);
        execve(c->remove.items[0], (char *const *)c->remove.items, (char *const *)c->env.items);
        _exit(1);
    }
    if (pid > 0)
        await_exit(pid, REMOVAL_SECONDS);
}

bool keeper_may_have_container(const struct container_plan *c)
{
    return c->folder && c->remove.count && file_exists(path_join(c->folder, KEEPER_DOOR).text);
}

void keeper_clean_up(const struct container_plan *c)
{
    if (keeper_may_have_container(c))
        remove_container(c);
    struct err ignored; /* the server removes the whole gang's folder later */
    if (c->folder)
        (void)!tree_remove(c->folder, &ignored);
}

int keeper_sweep_main(void)
{
    struct arena arena = {0};
    struct run_plan plan;
    struct err ignored;
    bool ok = run_plan_read(&arena, STDIN_FILENO, &plan, &ignored) && plan.container.folder;
    closefrom(STDERR_FILENO + 1);
    if (ok && fork() == 0) {
        setsid();
        remove_container(&plan.container);
    }
    arena_fini(&arena);
    return !ok;
}

static bool record_image(struct steps *s, const char *stem, const char *digest, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    report_text(REPORT_NOTICE, "Image: %s@%s", c->repository, digest);
    const char *text = word_format(&s->arena, IMAGE_FIRST_LINE "%s\n%s\n", c->image, digest);
    return file_replace(path_format("%s" IMAGE_SUFFIX, stem).text, slice_of(text), err);
}

/* As in Kubernetes: a command replaces both ENTRYPOINT and CMD, and arguments replace CMD. */
static struct run_plan complete_plan(struct steps *s, const struct image *image)
{
    const struct container_plan *c = &s->plan.container;
    struct run_plan plan = s->plan;
    if (c->lacks_command) {
        plan.command = (struct words){0};
        words_add_each(&s->arena, &plan.command, image->entrypoint.items);
        words_add_each(&s->arena, &plan.command,
                       s->plan.command.count ? s->plan.command.items : image->cmd.items);
    }
    /* What concerns the engine stays outside: its variables may hold a proxy's password. */
    plan.container = (struct container_plan){.image_folder = c->image_folder,
                                             .buckets = c->buckets,
                                             .user = image->user,
                                             .workdir = image->workdir};
    words_add_each(&s->arena, &plan.container.defaults, image->env.items);
    words_add_each(&s->arena, &plan.container.defaults, c->defaults.items);
    return plan;
}

/* Puts the completed plan at PLAN_FD, in memory. */
static bool replace_plan(struct steps *s, const struct image *image, struct err *err)
{
    struct run_plan plan = complete_plan(s, image);
    if (!plan.command.count)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a command is needed: its image has neither an ENTRYPOINT nor a CMD");
    int fd = memfd_create("plan", MFD_CLOEXEC);
    if (fd < 0)
        return err_system(err, "cannot make room for the plan");
    struct buf text = BUF_WITH_LIMIT(RUN_PLAN_MAX_BYTES);
    run_plan_format(&plan, &text);
    bool ok = buf_check(&text, "the replica's plan", err) &&
              file_write_all(fd, buf_slice(&text), "the replica's plan", err);
    buf_fini(&text);
    dup2(fd, PLAN_FD);
    close(fd);
    return ok;
}

static bool hand_in(int guest)
{
    static const int handed[] = KEEPER_HANDS_IN;
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(handed); i++)
        ok = report_enclose(guest, 0, handed[i]);
    dup2(STDIN_FILENO, LISTENER_FD); /* so that connections are refused once the replica ends */
    return ok;
}

static bool admit(const struct container_plan *c, int door)
{
    int guest = accept4(door, NULL, NULL, SOCK_CLOEXEC);
    if (guest < 0)
        return false;
    struct ucred peer = {0};
    struct err ignored;
    getsockopt(guest, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    (void)!file_replace(path_join(c->folder, KEEPER_PID).text,
                        slice_of(path_format("%d", peer.pid).text), &ignored);
    bool ok = hand_in(guest);
    close(guest);
    return ok;
}

/* Until the engine exits or the runner lets go. The runner's orders are the init process's to read.
 * Says whether the container came to the door, which it closes. */
static bool attend(struct steps *s, pid_t engine, int door)
{
    struct pollfd sources[] = {{PARENT_FD, 0}, {s->signal_fd, POLLIN}, {door, POLLIN}};
    for (siginfo_t dead = {0}; !dead.si_pid && !sources[0].revents && !s->is_ending;) {
        poll(sources, COUNT_OF(sources), -1);
        if (sources[2].revents && admit(&s->plan.container, door)) {
            close(door);
            sources[2].fd = -1;
        }
        for (struct signalfd_siginfo signal; read(s->signal_fd, &signal, sizeof signal) > 0;)
            continue;
        waitid(P_PID, (id_t)engine, &dead, WEXITED | WNOHANG | WNOWAIT);
    }
    if (sources[2].fd >= 0)
        close(door);
    return sources[2].fd < 0;
}

static bool run_container(struct steps *s, const struct image *image, struct err *err)
{
    struct container_plan *c = &s->plan.container;
    struct path path = path_join(c->folder, KEEPER_DOOR);
    int door = unix_socket_listen(path.text);
    if (door < 0)
        return err_system(err, "cannot listen on %s", path.text);
    if (c->image_folder)
        WORDS_ADD(&s->arena, &c->run,
                  word_format(&s->arena, "%s/%s.sif", c->image_folder, strchr(image->id, ':') + 1),
                  CONTAINER_RUNNER, "enter");
    else
        WORDS_ADD(&s->arena, &c->run, image->id, "enter");
    pid_t engine;
    if (!step_spawn(s, step_exec, c->run.items, &engine, err)) {
        close(door);
        return false;
    }
    bool has_entered = attend(s, engine, door);
    if (await_exit(engine, LINGER_SECONDS))
        unlink(path.text); /* the engine has removed the container itself */
    return has_entered ||
           err_set(err, ERR_ABORTED, "its container could not be started; the log says why");
}

static void report_pulled(void)
{
    report_send(REPORT_FINISHED, (struct slice){(const char *)&(int){0}, sizeof(int)});
}

/* Says whether `fd` is readable before the runner has let go. */
static bool await_unless_let_go(int fd, int timeout_ms)
{
    struct pollfd sources[] = {{fd, POLLIN}, {PARENT_FD, 0}};
    poll(sources, COUNT_OF(sources), timeout_ms);
    return sources[0].revents;
}

/* With cgroup v2, a container that meets its memory limit is killed whole, and says no farewell. */
static void attend_lodger(int guest)
{
    if (!await_unless_let_go(guest, -1))
        poll(&(struct pollfd){guest, POLLIN}, 1, LINGER_SECONDS * 1000);
    else if (read(guest, &(char){0}, 1) != 1)
        await_unless_let_go(-1, VERDICT_SECONDS * 1000);
}

/* The kubelet has pulled the image, and applies its ENV and its WORKDIR. */
static bool keep_in_pod(struct steps *s, const char *stem, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    struct image image = {.user = ""};
    if (c->description && !(image_parse(&s->arena, slice_of(c->description), &image, err) &&
                            record_image(s, stem, image.id, err)))
        return false;
    image.workdir = ".";
    if (!c->only_pulls && !replace_plan(s, &image, err))
        return false;
    int door = unix_socket_listen(c->door);
    if (door < 0)
        return err_system(err, "cannot listen on %s", c->door);
    int guest = await_unless_let_go(door, -1) ? accept4(door, NULL, NULL, SOCK_CLOEXEC) : -1;
    close(door);
    if (guest < 0)
        return err_set(err, ERR_ABORTED, "its container did not start");
    if (c->only_pulls)
        report_pulled();
    else if (hand_in(guest))
        attend_lodger(guest);
    close(guest);
    return true;
}

static bool keep(struct steps *s, const char *stem, struct err *err)
{
    const struct container_plan *c = &s->plan.container;
    environ = (char **)c->env.items;
    struct image image;
    const char *digest;
    if (!pull_image(s, &image, &digest, err) ||
        !file_replace(path_join(c->folder, KEEPER_LOGIN_FILE).text, SLICE("{}\n"), err) ||
        !record_image(s, stem, digest, err))
        return false;
    if (!c->only_pulls)
        return replace_plan(s, &image, err) && run_container(s, &image, err);
    report_pulled();
    return true;
}

int keeper_main(const char *stem, const char *network)
{
    struct steps s = {0};
    struct err err;
    bool ok = steps_begin(&s, &err);
    if (ok && s.plan.enclave)
        WORDS_ADD(&s.arena, &s.plan.container.run, "--network",
                  word_format(&s.arena, "ns:%s", network));
    ok = ok && (s.plan.container.door ? keep_in_pod : keep)(&s, stem, &err);
    keeper_clean_up(&s.plan.container);
    if (!ok)
        report_send(REPORT_FAILED, slice_of(err.message));
    arena_fini(&s.arena);
    return !ok;
}
