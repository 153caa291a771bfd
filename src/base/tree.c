#include "base/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/entropy.h"

/* Each level holds a descriptor, so a deeper folder is moved to the top for another pass. */
#define MAX_DEPTH 32

struct removal {
    int top_fd;
    dev_t device;
    bool moved_some;
};

static int open_for_removal(int parent_fd, const char *name)
{
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(parent_fd, name, flags);
    if (fd < 0 && errno == EACCES && fchmodat(parent_fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0)
        fd = openat(parent_fd, name, flags);
    return fd;
}

static bool remove_contents(struct removal *r, int fd, size_t depth);

/* These two leave the cause of a failure in errno. */
static bool remove_entry(struct removal *r, int parent_fd, const char *name, size_t depth)
{
    if (unlinkat(parent_fd, name, 0) == 0 || errno == ENOENT)
        return true;
    int fd = errno == EISDIR ? open_for_removal(parent_fd, name) : -1;
    if (fd < 0)
        return false;
    if (depth < MAX_DEPTH)
        return remove_contents(r, fd, depth + 1) && unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
    fchmod(fd, S_IRWXU);
    close(fd);
    r->moved_some = true;
    return renameat(parent_fd, name, r->top_fd, entropy_text().text) == 0;
}

/* Closes `fd`. */
static bool remove_contents(struct removal *r, int fd, size_t depth)
{
    struct stat status;
    errno = EXDEV;
    DIR *folder = fstat(fd, &status) == 0 && status.st_dev == r->device ? fdopendir(fd) : NULL;
    bool ok = folder != NULL;
    if (ok && (status.st_mode & S_IRWXU) != S_IRWXU)
        fchmod(fd, S_IRWXU);
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ok = remove_entry(r, fd, entry->d_name, depth);
    int cause = errno;
    if (folder)
        closedir(folder);
    else
        close(fd);
    errno = cause;
    return ok;
}

bool tree_remove(const char *path, struct err *err)
{
    if (unlink(path) == 0 || errno == ENOENT)
        return true;
    struct removal r = {.top_fd = errno == EISDIR ? open_for_removal(AT_FDCWD, path) : -1};
    struct stat status = {0};
    bool ok = r.top_fd >= 0 && fstat(r.top_fd, &status) == 0;
    r.device = status.st_dev;
    for (r.moved_some = true; ok && r.moved_some;) {
        r.moved_some = false;
        int fd = open_for_removal(r.top_fd, ".");
        ok = fd >= 0 && remove_contents(&r, fd, 0);
    }
    ok = (ok && rmdir(path) == 0) || err_system(err, "cannot remove %s", path);
    if (r.top_fd >= 0)
        close(r.top_fd);
    return ok;
}
