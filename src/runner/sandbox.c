#include "runner/sandbox.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "runner/lending.h"
#include "runner/report.h"

void sandbox_add_basics(struct arena *arena, struct words *args, const char *runner,
                        bool needs_user_namespace)
{
    if (needs_user_namespace)
        words_add(arena, args, "--unshare-user");
    WORDS_ADD(arena, args, "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--cap-drop", "ALL");
    WORDS_ADD(arena, args, "--proc", "/proc", "--dev", "/dev", "--dir", "/run", "--ro-bind", runner,
              SANDBOX_RUNNER);
    /* As in a container, a job may make folders at the top. They live in memory. */
    WORDS_ADD(arena, args, "--chmod", "1777", "/", "--chmod", "1777", "/dev/shm");
}

static void add_mounts(struct arena *arena, struct words *args, const struct words *mounts)
{
    for (size_t i = 0; i < mounts->count; i += MOUNT_WORDS) {
        const char *kind = mounts->items[i], *source = mounts->items[i + 1],
                   *target = mounts->items[i + 2];
        /* Left to itself, bubblewrap makes the folders above a mount for their owner alone. */
        int parent_size = (int)(path_name(target) - target) - 1;
        if (parent_size > 0)
            WORDS_ADD(arena, args, "--dir", word_format(arena, "%.*s", parent_size, target));
        if (strcmp(kind, MOUNT_HIDE) == 0 && strcmp(source, target) == 0)
            WORDS_ADD(arena, args, "--tmpfs", target);
        else if (strcmp(kind, MOUNT_LINK) == 0)
            WORDS_ADD(arena, args, "--symlink", source, target);
        else if (strcmp(kind, MOUNT_DEVICE) == 0)
            WORDS_ADD(arena, args, "--dev-bind", source, target);
        else
            WORDS_ADD(arena, args, strcmp(kind, MOUNT_WRITE) == 0 ? "--bind" : "--ro-bind", source,
                      target);
    }
}

/* Covers what is root's, and not for others to read. */
static void cover_secrets(struct arena *arena, struct words *args, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        const char *child = word_format(arena, "%s/%s", path, entry->d_name);
        if (entry->d_type == DT_LNK || strcmp(entry->d_name, ".") == 0 ||
            strcmp(entry->d_name, "..") == 0 || lstat(child, &status) != 0)
            continue;
        bool is_secret = !(status.st_mode & S_IROTH) && (status.st_uid == 0 || status.st_gid == 0);
        if (is_secret && S_ISDIR(status.st_mode))
            WORDS_ADD(arena, args, "--tmpfs", child);
        else if (is_secret)
            WORDS_ADD(arena, args, "--ro-bind", "/dev/null", child);
        else if (S_ISDIR(status.st_mode))
            cover_secrets(arena, args, child);
    }
    closedir(folder);
}

/* Under `unshare --map-root-user` we are root in name only, and the machine's files are not ours.
 */
static bool is_real_root(void)
{
    struct stat top;
    return geteuid() == 0 && stat("/", &top) == 0 && top.st_uid == 0;
}

static void confine_root(struct arena *arena, struct words *args, const struct words *mounts)
{
    struct err err;
    if (lending_begin(mounts, &err)) {
        /* The init process uses these to become nobody, and so loses them. */
        WORDS_ADD(arena, args, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID");
        return;
    }
    report_text(REPORT_WARNING,
                "The replica runs as root, without capabilities, since %s. Of the files that only "
                "root can read, just those in /etc are hidden.",
                err.message);
    cover_secrets(arena, args, "/etc");
    WORDS_ADD(arena, args, "--remount-ro", "/proc");
}

void sandbox_exec(struct arena *arena, const struct run_plan *plan, bool is_build, struct err *err)
{
    struct words args = {0};
    if (plan->bubblewrap) {
        const struct words *mounts = is_build ? &plan->build.mounts : &plan->job.mounts;
        words_add(arena, &args, plan->bubblewrap);
        sandbox_add_basics(arena, &args, plan->runner, plan->needs_user_namespace);
        /* A build with a folder runs the project's own code. */
        if (is_build ? plan->is_isolated && plan->build_folder : plan->service.has_own_network)
            words_add(arena, &args, SANDBOX_OWN_NETWORK);
        if (plan->hostname && !is_build)
            WORDS_ADD(arena, &args, "--unshare-uts", "--hostname", plan->hostname);
        add_mounts(arena, &args, mounts);
        if (is_real_root())
            confine_root(arena, &args, mounts);
    }
    WORDS_ADD(arena, &args, plan->bubblewrap ? SANDBOX_RUNNER : plan->runner,
              is_build ? "build" : "job");
    /* The job's variables come from the plan, later: neither bubblewrap nor `ps` sees them. */
    execve(args.items[0], (char *const *)args.items, (char *const[]){NULL});
    err_format_errno(err, "cannot run %s", args.items[0]);
}
