#include "runner/service.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "runner/bridge.h"
#include "runner/descendants.h"
#include "runner/probe.h"
#include "runner/report.h"

#define INHERITED_FD 3 /* where systemd puts a service's socket, whose convention we follow */
#define KNOCK_PAUSE_SECONDS 0.005
#define DRAIN_SECONDS 1

struct service {
    struct steps *steps;
    struct tcp_address target;
    struct bridge *bridge;
    bool was_heard; /* the program has been seen to listen */
    struct probe startup, health, liveness;
    pid_t pid;
    bool has_ended;
    int wait_status;
};

/* Its number stays taken, since each child closes it. */
static int take_listener(void)
{
    int listener = fcntl(LISTENER_FD, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
    dup2(STDIN_FILENO, LISTENER_FD);
    return listener;
}

struct heir {
    int listener;
    step_work *exec;
    const char *const *argv;
};

static bool exec_with_listener(const void *context, struct err *err)
{
    const struct heir *heir = context;
    if (dup2(heir->listener, INHERITED_FD) < 0 || setenv("LISTEN_FDS", "1", true) != 0 ||
        setenv("LISTEN_PID", path_format("%d", getpid()).text, true) != 0)
        return err_system(err, "cannot hand the socket down");
    return heir->exec(heir->argv, err);
}

void service_open_way_out(const struct service_plan *plan)
{
    struct tcp_address address;
    if (!plan->server_host ||
        !tcp_address_parse(&address, plan->server_host, (unsigned)plan->server_port))
        return;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, &address.any, address.size) == 0 && listen(fd, SOMAXCONN) == 0)
        report_descriptor(REPORT_WAY_OUT, fd);
    else
        report_text(REPORT_WARNING, "The replica cannot reach the server on port %u: %s",
                    (unsigned)plan->server_port, strerror(errno));
    if (fd >= 0)
        close(fd);
}

bool service_start(struct steps *s, step_work *exec, pid_t *pid, struct err *err)
{
    const struct run_plan *plan = &s->plan;
    if (plan->service.port)
        return step_spawn(s, exec, plan->command.items, pid, err);
    struct heir heir = {take_listener(), exec, plan->command.items};
    bool ok = step_spawn(s, exec_with_listener, &heir, pid, err);
    close(heir.listener);
    return ok;
}

static bool is_listening(const struct tcp_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1}, sizeof(struct timeval));
    bool is = connect(fd, &address->any, address->size) == 0;
    close(fd);
    return is;
}

/* Returns when it should be called again. */
static double tend(struct service *v)
{
    if (v->steps->is_ending)
        return INFINITY;
    v->was_heard = v->was_heard || is_listening(&v->target);
    double next = v->was_heard ? INFINITY : clock_seconds() + KNOCK_PAUSE_SECONDS;
    if (v->startup.verdict != PROBE_PASSING)
        return fmin(next, probe_tend(&v->startup, v->steps));
    next = fmin(next, probe_tend(&v->liveness, v->steps));
    return v->was_heard ? fmin(next, probe_tend(&v->health, v->steps)) : next;
}

/* Says whether anything is left to wait for. */
static bool reap(struct service *v)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid == v->pid && !v->has_ended) {
            v->has_ended = true;
            v->wait_status = status;
        } else if (!v->steps->is_ending) {
            probe_take_exit(&v->startup, pid, status);
            probe_take_exit(&v->health, pid, status);
            probe_take_exit(&v->liveness, pid, status);
        }
    }
    return pid == 0 && (!v->has_ended || v->steps->is_ending);
}

static bool is_open(const struct service *v)
{
    return v->was_heard && v->startup.verdict == PROBE_PASSING &&
           v->health.verdict != PROBE_UNDECIDED;
}

static bool relay(struct service *v, struct err *err)
{
    while (reap(v)) {
        double next = tend(v);
        if (v->startup.verdict == PROBE_FAILING)
            return err_set(err, ERR_ABORTED, "its startup probe failed: %s",
                           v->startup.last_failure.message);
        if (v->liveness.verdict == PROBE_FAILING)
            descendants_signal(SIGKILL);
        bridge_refuse(v->bridge, v->health.verdict == PROBE_FAILING);
        int timeout_ms = (int)CLAMP(ceil((next - clock_seconds()) * 1000), 0, INT_MAX);
        if (step_await(v->steps, is_open(v) ? bridge_descriptor(v->bridge) : -1, timeout_ms))
            bridge_carry(v->bridge);
    }
    descendants_end();
    bridge_drain(v->bridge, DRAIN_SECONDS);
    return true;
}

bool service_wait(struct steps *s, pid_t pid, int *wait_status, struct err *err)
{
    const struct service_plan *plan = &s->plan.service;
    if (!plan->port) {
        *wait_status = step_wait(s, pid);
        return true;
    }
    struct service v = {s, .startup = probe_of("startup", &plan->startup),
                        .health = probe_of("health", &plan->health),
                        .liveness = probe_of("liveness", &plan->liveness), .pid = pid};
    tcp_address_parse(&v.target, "127.0.0.1", (unsigned)plan->port);
    v.bridge = bridge_new(take_listener(), &v.target, err);
    bool ok = v.bridge && relay(&v, err);
    bridge_free(v.bridge);
    *wait_status = v.wait_status;
    return ok;
}
