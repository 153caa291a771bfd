#include "runner/tenant.h"

#include <fcntl.h>
#include <fts.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/unix_socket.h"
#include "runner/account.h"
#include "runner/descendants.h"
#include "runner/keeper.h"
#include "runner/report.h"
#include "shim/gcs.h"

/* The host's folders belong to a user whom the image does not know, so any USER keeps the first
 * two. The container has the last only in a network of its own. */
static const unsigned kept_capabilities[] = {CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_NET_BIND_SERVICE};

static bool keep_few_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0}, kept[COUNT_OF(held)] = {0};
    bool ok = syscall(SYS_capget, &header, held) == 0;
    for (size_t i = 0; i < COUNT_OF(kept_capabilities); i++)
        kept->permitted |= held->permitted & CAP_TO_MASK(kept_capabilities[i]);
    kept->effective = kept->inheritable = kept->permitted;
    ok = ok && syscall(SYS_capset, &header, kept) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(kept_capabilities); i++)
        if (kept->permitted & CAP_TO_MASK(kept_capabilities[i]))
            ok = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, kept_capabilities[i], 0, 0) == 0;
    return ok;
}

/* The secure bit keeps the capabilities across setuid, and makes access(2) count them. */
static bool become(const struct account *a, struct err *err)
{
    bool is_root = a->uid == 0;
    return ((is_root || prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0) &&
            (setgroups(a->group_count, a->groups) == 0 || !a->group_count) && setgid(a->gid) == 0 &&
            setuid(a->uid) == 0 && (is_root || keep_few_capabilities())) ||
           err_system(err, "cannot become the image's user, %u", (unsigned)a->uid);
}

static void add_defaults(struct arena *arena, const struct words *defaults)
{
    for (size_t i = 0; i < defaults->count; i++) {
        struct slice value = slice_of(defaults->items[i]), name = slice_take_until(&value, '=');
        setenv(arena_copy(arena, name).data, value.data, false);
    }
}

bool tenant_settle(struct arena *arena, const struct run_plan *plan, struct err *err)
{
    const struct container_plan *c = &plan->container;
    struct account account;
    if (!account_find(arena, "/etc", c->user, &account, err) || !become(&account, err))
        return false;
    const char *work = plan->source  ? word_format(arena, "%s/work", plan->job_folder)
                       : *c->workdir ? c->workdir
                                     : "/";
    if (!folder_create(work, err))
        return false;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    add_defaults(arena, &c->defaults);
    setenv("HOME", account.home, false);
    setenv("HOSTNAME", host, false);
    return chdir(work) == 0 || err_system(err, "cannot enter %s", work);
}

static bool take_descriptors(void)
{
    static const int places[] = KEEPER_HANDS_IN;
    for (int fd = CLAIM_FD; fd < FIRST_FREE_FD; fd++) /* so that none arrives in another's place */
        dup2(STDIN_FILENO, fd);
    int door = unix_socket_connect(CONTAINER_DOOR, 0);
    bool ok = door >= 0;
    for (size_t i = 0; ok && i < COUNT_OF(places); i++) {
        char packet[REPORT_MAX_BYTES];
        int fd;
        ok = report_receive(door, packet, &fd) > 0 && dup2(fd, places[i]) >= 0;
    }
    closefrom(FIRST_FREE_FD);
    return ok;
}

static void hand_files_back(uid_t writer)
{
    struct stat top;
    if (stat(GCS, &top) != 0 || top.st_uid == writer)
        return;
    FTS *walk = fts_open((char *[]){GCS, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    if (!walk)
        return;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_NS && entry->fts_statp->st_uid != top.st_uid)
            (void)!lchown(entry->fts_accpath, top.st_uid, top.st_gid); /* it may be gone by now */
    fts_close(walk);
}

/* Engines show a container the group that it is in. Their own word on this is often wrong. */
static uint64_t count_memory_kills(void)
{
    return cgroup_oom_kills(&(struct cgroup){2, .memory_folder = "/sys/fs/cgroup"}) +
           cgroup_oom_kills(&(struct cgroup){1, .memory_folder = "/sys/fs/cgroup/memory"});
}

static uid_t find_writer(void)
{
    struct arena arena = {0};
    struct run_plan plan;
    struct account account = {0};
    struct err ignored; /* the init process meets the same, and reports it */
    bool ok = run_plan_read(&arena, PLAN_FD, &plan, &ignored) && plan.container.user &&
              account_find(&arena, "/etc", plan.container.user, &account, &ignored);
    arena_fini(&arena);
    return ok ? account.uid : 0;
}

int tenant_main(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (getpid() != 1 || prctl(PR_SET_DUMPABLE, 0) != 0 || !take_descriptors()) {
        fputs(RUNNER_NAME " must be the container's first process, and reach its keeper.\n",
              stderr);
        return 1;
    }
    uid_t writer = find_writer();
    uint64_t earlier_kills = count_memory_kills(); /* without limits, the group is not ours alone */
    pid_t init = fork();
    if (init == 0)
        _exit(init_job_main());
    close(LISTENER_FD);
    while (init > 0 && waitpid(-1, NULL, __WALL) != init)
        continue;
    descendants_end();
    hand_files_back(writer);
    if (count_memory_kills() > earlier_kills)
        report_send(REPORT_AT_LIMIT, SLICE(""));
    return 0;
}
