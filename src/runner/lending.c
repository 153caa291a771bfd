#include "runner/lending.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "runner/plan.h"

/* A user namespace, which serves only to hold a mapping. */
struct id_map {
    int fd;
    uid_t user;
    gid_t group;
};

/* Root gets an id too, since bubblewrap makes mount points inside lent folders. */
static bool write_map(const char *process, const char *name, unsigned owner)
{
    return kernel_file_write(process, name, "%u %u 1\n%u 0 1\n", owner, NOBODY,
                             owner == NOBODY ? 0 : NOBODY);
}

static bool map_owner(struct id_map *map, const struct stat *folder)
{
    if (map->fd >= 0 && map->user == folder->st_uid && map->group == folder->st_gid)
        return true;
    if (map->fd >= 0)
        close(map->fd);
    *map = (struct id_map){-1, folder->st_uid, folder->st_gid};
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (child < 0)
        return false;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(pause());
    }
    struct path process = path_format("/proc/%d", child);
    if (write_map(process.text, "uid_map", map->user) &&
        write_map(process.text, "gid_map", map->group))
        map->fd = open(path_join(process.text, "ns/user").text, O_RDONLY | O_CLOEXEC);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return map->fd >= 0;
}

/* Gives a detached mount in `*tree`, unless the folder can do without. */
static bool prepare_tree(struct id_map *map, const char *path, int *tree, struct err *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return true; /* bubblewrap will say so */
    if (map_owner(map, &status)) {
        struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)map->fd};
        *tree = (int)syscall(SYS_open_tree, AT_FDCWD, path,
                             OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
        if (*tree >= 0 && syscall(SYS_mount_setattr, *tree, "", AT_EMPTY_PATH | AT_RECURSIVE,
                                  &mapped, sizeof mapped) == 0)
            return true;
    }
    err_format_errno(err, "%s takes no id-mapped mount", path);
    if (*tree >= 0)
        close(*tree);
    *tree = -1;
    return status.st_uid != 0; /* staying root would not help with another user's folder */
}

static bool attach_trees(const struct words *mounts, const int *trees, struct err *err)
{
    if (unshare(CLONE_NEWNS) != 0 ||
        syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return err_system(err, "cannot make a mount namespace");
    for (size_t i = 0; i < mounts->count; i += MOUNT_WORDS) {
        int tree = trees[i / MOUNT_WORDS];
        if (tree >= 0 && syscall(SYS_move_mount, tree, "", AT_FDCWD, mounts->items[i + 1],
                                 MOVE_MOUNT_F_EMPTY_PATH) != 0)
            return err_system(err, "cannot mount %s", mounts->items[i + 1]);
    }
    return true;
}

bool lending_begin(const struct words *mounts, struct err *err)
{
    size_t count = mounts->count / MOUNT_WORDS;
    int *trees = NEW_ARRAY(int, count);
    struct id_map map = {.fd = -1};
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        const char *const *mount = mounts->items + i * MOUNT_WORDS;
        trees[i] = -1;
        if (ok &&
            (strcmp(mount[0], MOUNT_WRITE) == 0 || strcmp(mount[0], MOUNT_READ_AS_OWNER) == 0))
            ok = prepare_tree(&map, mount[1], &trees[i], err);
    }
    ok = ok && attach_trees(mounts, trees, err);
    for (size_t i = 0; i < count; i++)
        if (trees[i] >= 0)
            close(trees[i]);
    if (map.fd >= 0)
        close(map.fd);
    free(trees);
    return ok;
}
