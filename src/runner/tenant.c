#include "runner/tenant.h"

#include <fcntl.h>
#include <fnmatch.h>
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
#include "runner/pod.h"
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

static void add_defaults(struct arena *arena, const char *const *defaults)
{
    for (; defaults && *defaults; defaults++) {
        struct slice value = slice_of(*defaults), name = slice_take_until(&value, '=');
        setenv(arena_copy(arena, name).data, value.data, false);
    }
}

/* In a pod, the kubelet has applied the image's ENV, and has added root's HOME if that had none. */
static void add_inherited(struct arena *arena, char **inherited)
{
    for (; *inherited; inherited++)
        if (strcmp(*inherited, "HOME=/root") != 0 && pod_passes_on(*inherited))
            add_defaults(arena, (const char *[]){*inherited, NULL});
}

static void add_matching(struct arena *arena, char **inherited, const char *pattern)
{
    for (; *inherited; inherited++)
        if (fnmatch(pattern, *inherited, FNM_EXTMATCH) == 0)
            add_defaults(arena, (const char *[]){*inherited, NULL});
}

/* Apptainer has applied the ENV, and added the driver's libraries, but through a shell, which
 * spoils some values. An image from a definition file has no other ENV than that. */
static void add_apptainers(struct arena *arena, char **inherited, const struct words *defaults)
{
    add_matching(arena, inherited, "@(PATH|LD_LIBRARY_PATH)=*");
    add_defaults(arena, defaults->items);
    add_matching(arena, inherited,
                 "!(@(*_proxy|*_PROXY|APPTAINER_*|SINGULARITY_*|PWD|PS1|PROMPT_COMMAND)=*)");
}

/* A pod that may not have root has started us as the user that we stay, as has Apptainer. */
static bool take_account(struct arena *arena, const struct container_plan *c, struct account *a,
                         struct err *err)
{
    *a = (struct account){.home = "/"};
    return geteuid() != 0 || c->image_folder ||
           (account_find(arena, "/etc", c->user, a, err) && become(a, err));
}

bool tenant_settle(struct arena *arena, const struct run_plan *plan, char **inherited,
                   struct err *err)
{
    const struct container_plan *c = &plan->container;
    struct account account;
    if (c->buckets)
        pod_furnish(c->buckets);
    if (!take_account(arena, c, &account, err))
        return false;
    const char *work = plan->source  ? word_format(arena, "%s/work", plan->job_folder)
                       : *c->workdir ? c->workdir
                                     : "/";
    if (!folder_create(work, err))
        return false;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (c->buckets)
        add_inherited(arena, inherited);
    else if (c->image_folder)
        add_apptainers(arena, inherited, &c->defaults);
    add_defaults(arena, c->defaults.items);
    setenv("HOME", account.home, false);
    setenv("HOSTNAME", host, false);
    return chdir(work) == 0 || err_system(err, "cannot enter %s", work);
}

/* Returns the connection to the keeper, or -1. */
static int take_descriptors(const char *pod_door)
{
    static const int places[] = KEEPER_HANDS_IN;
    for (int fd = CLAIM_FD; fd < FIRST_FREE_FD; fd++) /* so that none arrives in another's place */
        dup2(STDIN_FILENO, fd);
    int door = pod_door ? pod_await_door(pod_door) : unix_socket_connect(CONTAINER_DOOR, 0);
    bool ok = door >= 0;
    for (size_t i = 0; ok && i < COUNT_OF(places); i++) {
        char packet[REPORT_MAX_BYTES];
        int fd;
        ok = report_receive(door, packet, &fd) > 0 && dup2(fd, places[i]) >= 0;
    }
    ok = ok && dup2(door, FIRST_FREE_FD) >= 0;
    closefrom(FIRST_FREE_FD + 1);
    return ok ? FIRST_FREE_FD : -1;
}

static void hand_files_back(uid_t writer)
{
    struct stat top;
    if (geteuid() != 0 || stat(GCS, &top) != 0 || top.st_uid == writer)
        return;
    FTS *walk = fts_open((char *[]){GCS, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_XDEV, NULL);
    if (!walk)
        return;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_NS && entry->fts_statp->st_uid != top.st_uid)
            (void)!lchown(entry->fts_accpath, top.st_uid, top.st_gid); /* it may be gone by now */
    fts_close(walk);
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

int tenant_main(const char *pod_door)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    bool is_first = getpid() == 1 && prctl(PR_SET_DUMPABLE, 0) == 0;
    int keeper = is_first ? take_descriptors(pod_door) : -1;
    if (keeper < 0 && is_first &&
        pod_door) /* nothing is to run, as when the image is only pulled */
        return 0;
    if (keeper < 0) {
        fputs(RUNNER_NAME " must be the container's first process, and reach its keeper.\n",
              stderr);
        return 1;
    }
    uid_t writer = find_writer();
    uint64_t earlier_kills = cgroup_container_oom_kills(); /* the group may not be ours alone */
    pid_t init = fork();
    if (init == 0) {
        close(keeper);
        _exit(init_job_main());
    }
    close(LISTENER_FD);
    if (pod_door)
        pod_await_init(init, pod_door);
    while (!pod_door && init > 0 && waitpid(-1, NULL, __WALL) != init)
        continue;
    descendants_end();
    hand_files_back(writer);
    if (cgroup_container_oom_kills() > earlier_kills)
        report_send(REPORT_AT_LIMIT, SLICE(""));
    send(keeper, "", 1, MSG_NOSIGNAL); /* a pod's waits for this farewell */
    return 0;
}
