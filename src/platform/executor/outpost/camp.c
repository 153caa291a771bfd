#include "platform/executor/outpost/camp.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/tree.h"
#include "platform/executor/launch.h"
#include "platform/executor/paths.h"
#include "runner/protocol.h"

#define USER_MARK "%u"

/* It is made last, and held. Nodes may share a file system whose locks they do not share. */
static struct path lock_of(const char *folder)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return path_format("%s/.outpost-on-%s", folder, host);
}

static void strike(const char *folder)
{
    struct arena arena = {0};
    struct words stems = paths_in_subfolders(&arena, folder, PLAN_SUFFIX);
    launch_kill_all(&stems);
    arena_fini(&arena);
    struct err ignored;
    (void)!tree_remove(folder, &ignored);
}

/* It reads the folder's path, which is whole when the pipe closes. */
static _Noreturn void stand_guard(int from_outpost)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    struct path folder = {""};
    size_t size = 0;
    for (ssize_t got; (got = read(from_outpost, folder.text + size, PATH_MAX - size)) > 0;)
        size += (size_t)got;
    if (size)
        strike(folder.text);
    _exit(0);
}

bool camp_init(struct camp *camp, struct err *err)
{
    *camp = (struct camp){.lock_fd = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_system(err, "cannot make a pipe");
    if ((camp->sentry = fork()) == 0) {
        close(ends[1]);
        stand_guard(ends[0]);
    }
    bool ok = camp->sentry > 0 || err_system(err, "cannot start a process");
    close(ends[0]);
    camp->to_sentry = ends[1];
    if (!ok)
        close(ends[1]);
    return ok;
}

void camp_fini(struct camp *camp)
{
    close(camp->to_sentry);
    TEMP_FAILURE_RETRY(waitpid(camp->sentry, NULL, 0));
    if (camp->lock_fd >= 0)
        close(camp->lock_fd);
}

static struct path for_this_user(const char *path)
{
    const char *mark = strstr(path, USER_MARK);
    return mark ? path_format("%.*s%u%s", (int)(mark - path), path, (unsigned)geteuid(),
                              mark + strlen(USER_MARK))
                : path_format("%s", path);
}

/* Where each user makes their own, as in /tmp, anyone can make it first, and plant code there. */
static bool make_own_folder(const char *path, const char *setting, struct err *err)
{
    struct stat folder;
    struct path parent = path_format("%.*s", (int)(path_name(path) - path), path);
    if (!folder_create(parent.text, err))
        return false;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &folder) != 0)
        return err_system(err, "cannot make the folder %s", path);
    return (S_ISDIR(folder.st_mode) && folder.st_uid == geteuid()) ||
           err_set(err, ERR_FAILED_PRECONDITION,
                   "%s is not this user's own folder; choose another with executor.node.%s", path,
                   setting);
}

bool camp_choose_ground(struct camp *camp, const struct node_config *node, struct err *err)
{
    const char *temporary = getenv("TMPDIR");
    camp->base =
        for_this_user(node->folder ? node->folder
                                   : path_join(temporary && *temporary == '/' ? temporary : "/tmp",
                                               "trainyard-outposts-" USER_MARK)
                                         .text);
    camp->cache = node->cache ? for_this_user(node->cache) : path_join(camp->base.text, "cache");
    bool is_common = node->folder && !strstr(node->folder, USER_MARK);
    return (is_common ? folder_create(camp->base.text, err)
                      : make_own_folder(camp->base.text, "folder", err)) &&
           (!node->cache || !strstr(node->cache, USER_MARK) ||
            make_own_folder(camp->cache.text, "cache", err));
}

static void clear_abandoned(const char *base)
{
    DIR *listing = opendir(base);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct path folder = path_join(base, entry->d_name);
        int fd = *entry->d_name == '.' ? -1 : open(lock_of(folder.text).text, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            strike(folder.text);
        if (fd >= 0)
            close(fd);
    }
    closedir(listing);
}

bool camp_pitch(struct camp *camp, const char *gang, size_t post, struct err *err)
{
    clear_abandoned(camp->base.text);
    struct path folder = path_format("%s/%s-%zu", camp->base.text, gang, post);
    if (mkdir(folder.text, 0700) != 0 && errno != EEXIST)
        return err_system(err, "cannot make the folder %s", folder.text);
    camp->folder = folder;
    struct path partial = path_join(folder.text, ".lock");
    camp->lock_fd = open(partial.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (camp->lock_fd >= 0 && flock(camp->lock_fd, LOCK_EX | LOCK_NB) == 0)
        rename(partial.text, lock_of(folder.text).text);
    return file_write_all(camp->to_sentry, slice_of(folder.text), "the sentry's pipe", err);
}
