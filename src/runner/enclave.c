#include "runner/enclave.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/unix_socket.h"
#include "runner/bridge.h"
#include "runner/report.h"

/* The warden's descriptors. */
enum { NETWORK, WAY_OUT, DOOR, KEPT_COUNT };

static bool unshare_network(void)
{
    unsigned user = geteuid(), group = getegid();
    return unshare(CLONE_NEWNET) == 0 ||
           (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
            kernel_file_write("/proc/self", "setgroups", "deny") &&
            kernel_file_write("/proc/self", "uid_map", "%u %u 1\n", user, user) &&
            kernel_file_write("/proc/self", "gid_map", "%u %u 1\n", group, group));
}

static bool move_descriptor(int from, int to)
{
    return from >= 0 && dup3(from, to, O_CLOEXEC) >= 0 && close(from) == 0;
}

static bool furnish(const struct tcp_address *server, const int *kept)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return unshare_network() &&
           move_descriptor(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), kept[NETWORK]) &&
           move_descriptor(socket(server->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0),
                           kept[WAY_OUT]) &&
           ioctl(kept[WAY_OUT], SIOCSIFFLAGS, &loopback) == 0 &&
           bind(kept[WAY_OUT], &server->any, server->size) == 0 &&
           listen(kept[WAY_OUT], SOMAXCONN) == 0;
}

/* Whoever leaves a network may not be able to return, so a child goes, which shares our
 * descriptors. Its exit status is an errno. */
static bool make_network(const struct tcp_address *server, int *kept)
{
    kept[NETWORK] = dup(STDIN_FILENO);
    kept[WAY_OUT] = dup(STDIN_FILENO);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(furnish(server, kept) ? 0 : errno);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return false;
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return errno == 0;
}

static bool watch(int epoll, int fd)
{
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0;
}

static bool admit(int epoll)
{
    int member = accept4(DOOR, NULL, NULL, SOCK_CLOEXEC);
    if (member < 0)
        return false;
    if (report_enclose(member, 0, NETWORK) && watch(epoll, member))
        return true;
    close(member);
    return false;
}

/* Its maker is already at the door. A member sends nothing, so one that is readable has gone. */
static void keep(const struct tcp_address *server)
{
    struct err ignored;
    struct bridge *way_out = bridge_new(WAY_OUT, server, &ignored);
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    if (!way_out || !watch(epoll, DOOR) || !watch(epoll, bridge_descriptor(way_out)))
        return;
    for (size_t members = admit(epoll); members;) {
        struct epoll_event event;
        if (epoll_wait(epoll, &event, 1, -1) != 1)
            continue;
        if (event.data.fd == DOOR) {
            members += admit(epoll);
        } else if (event.data.fd == bridge_descriptor(way_out)) {
            bridge_carry(way_out);
        } else {
            close(event.data.fd);
            members--;
        }
    }
}

/* As an orphan, so that it is not ended with this runner's own tree. */
static void leave_warden(const struct tcp_address *server, const int *kept)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t child = fork();
    if (child == 0 && fork() == 0) {
        for (int fd = 0; fd < KEPT_COUNT; fd++)
            dup2(kept[fd], fd);
        closefrom(KEPT_COUNT);
        setsid();
        keep(server);
    }
    if (child == 0)
        _exit(0);
    if (child > 0)
        waitpid(child, NULL, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Returns a connection to the new warden, or -1 with errno set. */
static int found(const struct run_plan *plan)
{
    struct tcp_address server;
    int kept[KEPT_COUNT] = {-1, -1, -1}, warden = -1;
    errno = EINVAL;
    if (plan->service.server_host &&
        tcp_address_parse(&server, plan->service.server_host,
                          (unsigned)plan->service.server_port) &&
        make_network(&server, kept) && (kept[DOOR] = unix_socket_listen(plan->enclave)) >= 0 &&
        (warden = unix_socket_connect(plan->enclave, 0)) >= 0)
        leave_warden(&server, kept);
    for (int i = 0; i < KEPT_COUNT; i++)
        if (kept[i] >= 0)
            close(kept[i]);
    return warden;
}

/* Takes the connection, which may be -1. It fails if the warden was just leaving. */
static bool receive(int warden, struct enclave *enclave)
{
    char packet[REPORT_MAX_BYTES];
    *enclave = (struct enclave){-1, warden};
    if (warden >= 0 && report_receive(warden, packet, &enclave->network) >= 0)
        errno = ECONNRESET;
    if (warden >= 0 && enclave->network < 0)
        close(warden);
    enclave->path = path_format("/proc/%d/fd/%d", getpid(), enclave->network);
    return enclave->network >= 0;
}

bool enclave_join(const struct run_plan *plan, struct enclave *enclave, struct err *err)
{
    int lock =
        open(path_format("%s.lock", plan->enclave).text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    bool ok = (lock >= 0 && flock(lock, LOCK_EX) == 0 &&
               (receive(unix_socket_connect(plan->enclave, 0), enclave) ||
                receive(found(plan), enclave))) ||
              err_system(err, "its project is isolated, and no network can be made for the job");
    if (lock >= 0)
        close(lock);
    return ok;
}

bool enclave_enter(const struct enclave *enclave, struct err *err)
{
    if (setns(enclave->network, CLONE_NEWNET) == 0)
        return true;
    int owner = ioctl(enclave->network, NS_GET_USERNS);
    bool ok = (owner >= 0 && setns(owner, CLONE_NEWUSER) == 0 &&
               setns(enclave->network, CLONE_NEWNET) == 0) ||
              err_system(err, "cannot enter the job's own network");
    if (owner >= 0)
        close(owner);
    return ok;
}
