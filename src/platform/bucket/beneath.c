#include "platform/bucket/beneath.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "platform/bucket/names.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define MAX_DEPTH 520 /* more than the longest name has; each level keeps a folder open */

static void close_keeping_errno(int fd)
{
    int number = errno;
    close(fd);
    errno = number;
}

static void closedir_keeping_errno(DIR *folder)
{
    int number = errno;
    closedir(folder);
    errno = number;
}

bool beneath_permit(int folder, const char *name, mode_t wanted)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (status.st_mode & S_IFMT) != (wanted & S_IFMT))
        return false;
    mode_t mode = status.st_mode | wanted;
    return mode == status.st_mode ||
           fchmodat(folder, name, mode & ALLPERMS, AT_SYMLINK_NOFOLLOW) == 0;
}

int beneath_writable(int folder)
{
    int number = errno;
    struct stat status;
    if (folder >= 0 && fstat(folder, &status) == 0 && !(status.st_mode & S_IWUSR))
        fchmod(folder, (status.st_mode & ALLPERMS) | S_IWUSR);
    errno = number;
    return folder;
}

static int open_child(int parent, const char *name)
{
    beneath_permit(parent, name, S_IFDIR | S_IRUSR | S_IXUSR);
    return openat(parent, name, FOLDER_FLAGS);
}

/* A `mode` of 0 makes nothing. */
static int descend(int root, struct slice path, mode_t mode)
{
    int fd = openat(root, ".", FOLDER_FLAGS);
    while (fd >= 0 && path.size) {
        struct slice part = slice_take_until(&path, '/');
        char name[NAME_MAX + 2]; /* so that one cut short is still too long */
        snprintf(name, sizeof name, "%.*s", (int)part.size, part.data);
        int next = open_child(fd, name);
        if (next < 0 && errno == ENOENT && mode &&
            (mkdirat(beneath_writable(fd), name, mode) == 0 || errno == EEXIST))
            next = openat(fd, name, FOLDER_FLAGS);
        close_keeping_errno(fd);
        fd = next;
    }
    return fd;
}

int beneath_open_folder_plain(int root, struct slice path)
{
    return descend(root, path, 0);
}

int beneath_open_folder(int root, struct slice path)
{
    struct open_how how = {.flags = FOLDER_FLAGS, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    /* The last dot shows that the folder can be searched as well as read. */
    struct path text = path_format("./%.*s/.", (int)path.size, path.data);
    int fd = (int)syscall(SYS_openat2, root, text.text, &how, sizeof how);
    /* Linux before 5.6 lacks the call, and some containers forbid it. */
    bool is_unusable = fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN);
    bool is_barred = fd < 0 && errno == EACCES;
    return is_unusable || is_barred ? beneath_open_folder_plain(root, path) : fd;
}

int beneath_open_parent(int root, const char *path)
{
    return beneath_open_folder(root, name_folder(slice_of(path)));
}

int beneath_make_folders(int root, struct slice path, mode_t mode)
{
    int fd = beneath_open_folder(root, path);
    return fd < 0 && errno == ENOENT ? descend(root, path, mode) : fd;
}

static DIR *take_as_stream(int fd)
{
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder && fd >= 0)
        close_keeping_errno(fd);
    return folder;
}

DIR *beneath_read_folder(int root, struct slice path)
{
    return take_as_stream(beneath_open_folder(root, path));
}

static const struct dirent *next_child(DIR *folder)
{
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(folder);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry;
}

const char *beneath_next_entry(DIR *folder, bool *is_folder)
{
    for (const struct dirent *entry; (entry = next_child(folder));) {
        unsigned type = entry->d_type;
        struct stat status;
        if (type == DT_UNKNOWN &&
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            type = IFTODT(status.st_mode);
        *is_folder = type == DT_DIR;
        if (type == DT_DIR || type == DT_REG)
            return entry->d_name;
    }
    return NULL;
}

bool beneath_stat(int root, const char *path, struct stat *status)
{
    int parent = beneath_open_parent(root, path);
    if (parent < 0)
        return false;
    bool ok = fstatat(parent, path_name(path), status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
    close_keeping_errno(parent);
    return ok;
}

static bool is_regular(int result, const struct stat *status)
{
    if (result == 0 && !S_ISREG(status->st_mode))
        errno = ENOENT;
    return result == 0 && S_ISREG(status->st_mode);
}

static int open_for_reading(int parent, const char *name)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = openat(parent, name, flags);
    if (fd >= 0 || errno != EACCES)
        return fd;
    beneath_permit(parent, name, S_IFREG | S_IRUSR);
    return openat(parent, name, flags);
}

/* It looks before it opens, since opening a device or a FIFO has effects, and again after. */
int beneath_open_file(int root, const char *path, struct stat *status)
{
    int parent = beneath_open_parent(root, path), fd = -1;
    if (parent < 0)
        return -1;
    const char *name = path_name(path);
    if (is_regular(fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW), status))
        fd = open_for_reading(parent, name);
    close_keeping_errno(parent);
    if (fd >= 0 && !is_regular(fstat(fd, status), status)) {
        close_keeping_errno(fd);
        return -1;
    }
    return fd;
}

bool beneath_sync_folders(int root, struct slice path, size_t floor)
{
    for (;;) {
        int fd = beneath_open_folder(root, path);
        /* Some network and FUSE file systems cannot sync a folder, and say so with EINVAL. */
        bool ok = fd < 0 ? beneath_was_absent() : fsync(fd) == 0 || errno == EINVAL;
        if (fd >= 0)
            close_keeping_errno(fd);
        if (!ok || path.size <= floor)
            return ok;
        path = name_folder((struct slice){path.data, path.size - 1});
    }
}

/* Closes `folder`. `room` is how many more bytes a path may have. */
static bool holds_file(DIR *folder, size_t room, bool (*counts)(struct slice name))
{
    if (!folder)
        return false;
    bool found = false, is_folder;
    for (const char *name; !found && (name = beneath_next_entry(folder, &is_folder));) {
        size_t size = strlen(name) + is_folder;
        if (size <= room && (!counts || counts(slice_of(name))))
            found = !is_folder || holds_file(take_as_stream(open_child(dirfd(folder), name)),
                                             room - size, counts);
    }
    closedir(folder);
    return found;
}

bool beneath_holds_file(int root, struct slice path, size_t longest,
                        bool (*counts)(struct slice name))
{
    return longest > path.size &&
           holds_file(beneath_read_folder(root, path), longest - path.size, counts);
}

static bool remove_hollow(int parent, const char *name, unsigned depth)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (S_ISREG(status.st_mode) || depth == MAX_DEPTH) {
        errno = ENOTEMPTY;
        return false;
    }
    if (!S_ISDIR(status.st_mode))
        return unlinkat(parent, name, 0) == 0;

    DIR *folder = take_as_stream(beneath_writable(open_child(parent, name)));
    if (!folder)
        return false;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = next_child(folder));)
        ok = remove_hollow(dirfd(folder), entry->d_name, depth + 1);
    closedir_keeping_errno(folder);
    return ok && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool beneath_remove_hollow(int root, const char *path)
{
    int parent = beneath_open_parent(root, path);
    if (parent < 0)
        return errno == ENOENT;
    bool ok = remove_hollow(parent, path_name(path), 0);
    close_keeping_errno(parent);
    return ok;
}
