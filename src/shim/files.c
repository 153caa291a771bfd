/* The calls on files. The C library's headers are left out, since they rename some of these and
 * define others inline; so each structure that only passes through is a `void *`. */
#include <linux/fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/types.h>

#include "shim/redirect.h"

#define DEFINE(type, name, parameters)                                                             \
    EXPORTED type name parameters;                                                                 \
    type name parameters

#define FORWARD(type, name, parameters, ...)                                                       \
    DEFINE(type, name, parameters)                                                                 \
    {                                                                                              \
        NEXT(name);                                                                                \
        return next(__VA_ARGS__);                                                                  \
    }

/* With its twin for large files. */
#define FORWARD_BOTH(type, name, parameters, ...)                                                  \
    FORWARD(type, name, parameters, __VA_ARGS__)                                                   \
    FORWARD(type, name##64, parameters, __VA_ARGS__)

#define FORWARD_OPEN(name, parameters, ...)                                                        \
    DEFINE(int, name, parameters)                                                                  \
    {                                                                                              \
        NEXT(name);                                                                                \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = flags & (O_CREAT | __O_TMPFILE) ? va_arg(rest, mode_t) : 0;                  \
        va_end(rest);                                                                              \
        return next(__VA_ARGS__, flags, mode);                                                     \
    }

/* These fill in the X's of their pattern, which are as far from the end in both spellings. */
#define FORWARD_PATTERN(type, name, parameters, result, ...)                                       \
    DEFINE(type, name, parameters)                                                                 \
    {                                                                                              \
        NEXT(name);                                                                                \
        char *real = (char *)REDIRECTED(pattern);                                                  \
        type made = next(__VA_ARGS__);                                                             \
        copy_last_name(pattern, real);                                                             \
        return result;                                                                             \
    }

#define P REDIRECTED(path)
#define TO REDIRECTED(to)

static void copy_last_name(char *pattern, const char *real)
{
    if (real == pattern)
        return;
    size_t size = strlen(strrchr(pattern, '/'));
    memcpy(strchr(pattern, '\0') - size, strchr(real, '\0') - size, size);
}

static char *turn_back(char *path)
{
    if (path)
        path[redirect_back(path, strlen(path))] = '\0';
    return path;
}

/* clang-format off */
FORWARD_OPEN(open, (const char *path, int flags, ...), P)
FORWARD_OPEN(open64, (const char *path, int flags, ...), P)
FORWARD_OPEN(openat, (int at, const char *path, int flags, ...), at, P)
FORWARD_OPEN(openat64, (int at, const char *path, int flags, ...), at, P)
FORWARD(int, __open_2, (const char *path, int flags), P, flags)
FORWARD(int, __open64_2, (const char *path, int flags), P, flags)
FORWARD(int, __openat_2, (int at, const char *path, int flags), at, P, flags)
FORWARD(int, __openat64_2, (int at, const char *path, int flags), at, P, flags)
FORWARD_BOTH(int, creat, (const char *path, mode_t mode), P, mode)
FORWARD_BOTH(void *, fopen, (const char *path, const char *mode), P, mode)
FORWARD_BOTH(void *, freopen, (const char *path, const char *mode, void *file), P, mode, file)
FORWARD(void *, opendir, (const char *path), P)
FORWARD_BOTH(int, scandir, (const char *path, void *list, void *keep, void *order), P, list, keep, order)
FORWARD(int, chdir, (const char *path), P)
FORWARD(int, inotify_add_watch, (int fd, const char *path, unsigned mask), fd, P, mask)

FORWARD_BOTH(int, stat, (const char *path, void *out), P, out)
FORWARD_BOTH(int, lstat, (const char *path, void *out), P, out)
FORWARD_BOTH(int, fstatat, (int at, const char *path, void *out, int flags), at, P, out, flags)
FORWARD_BOTH(int, statfs, (const char *path, void *out), P, out)
FORWARD_BOTH(int, statvfs, (const char *path, void *out), P, out)
FORWARD(int, statx, (int at, const char *path, int flags, unsigned mask, void *out), at, P, flags, mask, out)
/* What programs call that were built for glibc before 2.33, as most wheels are. */
FORWARD_BOTH(int, __xstat, (int version, const char *path, void *out), version, P, out)
FORWARD_BOTH(int, __lxstat, (int version, const char *path, void *out), version, P, out)
FORWARD_BOTH(int, __fxstatat, (int version, int at, const char *path, void *out, int flags), version, at, P, out, flags)
FORWARD(int, access, (const char *path, int mode), P, mode)
FORWARD(int, eaccess, (const char *path, int mode), P, mode)
FORWARD(int, euidaccess, (const char *path, int mode), P, mode)
FORWARD(int, faccessat, (int at, const char *path, int mode, int flags), at, P, mode, flags)
FORWARD(long, pathconf, (const char *path, int name), P, name)

FORWARD(int, mkdir, (const char *path, mode_t mode), P, mode)
FORWARD(int, mkdirat, (int at, const char *path, mode_t mode), at, P, mode)
FORWARD(int, mkfifo, (const char *path, mode_t mode), P, mode)
FORWARD(int, mkfifoat, (int at, const char *path, mode_t mode), at, P, mode)
FORWARD(int, rmdir, (const char *path), P)
FORWARD(int, remove, (const char *path), P)
FORWARD(int, unlink, (const char *path), P)
FORWARD(int, unlinkat, (int at, const char *path, int flags), at, P, flags)
FORWARD(int, rename, (const char *path, const char *to), P, TO)
FORWARD(int, renameat, (int at, const char *path, int to_at, const char *to), at, P, to_at, TO)
FORWARD(int, renameat2, (int at, const char *path, int to_at, const char *to, unsigned flags), at, P, to_at, TO, flags)
FORWARD(int, link, (const char *path, const char *to), P, TO)
FORWARD(int, linkat, (int at, const char *path, int to_at, const char *to, int flags), at, P, to_at, TO, flags)
FORWARD(int, symlink, (const char *to, const char *path), TO, P)
FORWARD(int, symlinkat, (const char *to, int at, const char *path), TO, at, P)
FORWARD(int, truncate, (const char *path, off_t size), P, size)
FORWARD(int, truncate64, (const char *path, off64_t size), P, size)

FORWARD(int, chmod, (const char *path, mode_t mode), P, mode)
FORWARD(int, lchmod, (const char *path, mode_t mode), P, mode)
FORWARD(int, fchmodat, (int at, const char *path, mode_t mode, int flags), at, P, mode, flags)
FORWARD(int, chown, (const char *path, uid_t user, gid_t group), P, user, group)
FORWARD(int, lchown, (const char *path, uid_t user, gid_t group), P, user, group)
FORWARD(int, fchownat, (int at, const char *path, uid_t user, gid_t group, int flags), at, P, user, group, flags)
FORWARD(int, utime, (const char *path, const void *times), P, times)
FORWARD(int, utimes, (const char *path, const void *times), P, times)
FORWARD(int, lutimes, (const char *path, const void *times), P, times)
FORWARD(int, utimensat, (int at, const char *path, const void *times, int flags), at, P, times, flags)
FORWARD(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t size), P, name, out, size)
FORWARD(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t size), P, name, out, size)
FORWARD(ssize_t, listxattr, (const char *path, char *out, size_t size), P, out, size)
FORWARD(ssize_t, llistxattr, (const char *path, char *out, size_t size), P, out, size)
FORWARD(int, setxattr, (const char *path, const char *name, const void *value, size_t size, int flags), P, name, value, size, flags)
FORWARD(int, lsetxattr, (const char *path, const char *name, const void *value, size_t size, int flags), P, name, value, size, flags)
FORWARD(int, removexattr, (const char *path, const char *name), P, name)
FORWARD(int, lremovexattr, (const char *path, const char *name), P, name)

FORWARD_PATTERN(int, mkstemp, (char *pattern), made, real)
FORWARD_PATTERN(int, mkstemp64, (char *pattern), made, real)
FORWARD_PATTERN(int, mkostemp, (char *pattern, int flags), made, real, flags)
FORWARD_PATTERN(int, mkostemp64, (char *pattern, int flags), made, real, flags)
FORWARD_PATTERN(int, mkstemps, (char *pattern, int suffix), made, real, suffix)
FORWARD_PATTERN(int, mkstemps64, (char *pattern, int suffix), made, real, suffix)
FORWARD_PATTERN(char *, mkdtemp, (char *pattern), made ? pattern : NULL, real)
/* clang-format on */

DEFINE(char *, getcwd, (char *out, size_t size))
{
    NEXT(getcwd);
    return turn_back(next(out, size));
}

DEFINE(char *, realpath, (const char *path, char *out))
{
    NEXT(realpath);
    return turn_back(next(P, out));
}

DEFINE(char *, __realpath_chk, (const char *path, char *out, size_t size))
{
    NEXT(__realpath_chk);
    return turn_back(next(P, out, size));
}

DEFINE(char *, canonicalize_file_name, (const char *path))
{
    return realpath(path, NULL);
}

DEFINE(ssize_t, readlinkat, (int at, const char *path, char *out, size_t size))
{
    NEXT(readlinkat);
    ssize_t got = next(at, P, out, size);
    /* A full buffer must stay full, which is how the caller knows to try a larger one. */
    return got < 0 || (size_t)got == size ? got : (ssize_t)redirect_back(out, (size_t)got);
}

DEFINE(ssize_t, readlink, (const char *path, char *out, size_t size))
{
    return readlinkat(AT_FDCWD, path, out, size);
}
