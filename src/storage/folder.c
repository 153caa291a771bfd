/* Files as objects, with the care that NFS needs.
 *
 *  - A file is written beside its name, synced, closed and only then renamed, as a client may
 * report a failed write no sooner than that.
 *  - A version is read through a fresh descriptor, since opening makes a client ask the server.
 *  - A lost reply can make a link or a rename that has worked seem to fail.
 *  - A descriptor goes stale when the server restarts, or another machine replaces the file.
 * Opening the name again tells which.
 *  - Whoever replaces or removes a file locks it first, which makes a condition hold between
 *    machines, for writers that come through here. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/entropy.h"
#include "storage/driver.h"
#include "storage/feed.h"

#define PARTIAL_PREFIX ".trainyard-"

static struct path parent_of(const char *path)
{
    return path_format("%.*s", (int)(path_name(path) - path), path);
}

/* Some network and FUSE file systems cannot sync a folder. Theirs change only on the server. */
static bool sync_name(const char *path, struct err *err)
{
    int fd = open(path_format("%s.", parent_of(path).text).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES || err_system(err, "cannot open the folder of %s", path);
    bool ok = fsync(fd) == 0 || errno == EINVAL || err_system(err, "cannot write %s", path);
    close(fd);
    return ok;
}

/* `err` is filled in either way, from errno. */
static bool may_pass(const struct store *s, struct backoff *backoff, const char *path,
                     struct err *err)
{
    struct http_answer verdict = {.may_pass = errno == ESTALE || errno == EAGAIN || errno == EINTR};
    if (errno == ENOTDIR || errno == EISDIR)
        errno = ENOENT;
    err_format_errno(err, "cannot use %s", path);
    return driver_may_retry(s, &verdict, backoff, err);
}

static int open_file(const char *path, int flags, struct stat *status)
{
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -1;
    int number = fstat(fd, status) != 0 ? errno : S_ISREG(status->st_mode) ? 0 : ENOENT;
    if (!number)
        return fd;
    close(fd);
    errno = number;
    return -1;
}

static int open_patiently(const struct store *s, const char *path, struct stat *status,
                          struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    int fd;
    while ((fd = open_file(path, O_RDONLY, status)) < 0 && may_pass(s, &backoff, path, err))
        continue;
    return fd;
}

static bool get(const struct store *s, const char *path, unsigned flags, struct item *file,
                struct err *err)
{
    struct stat status;
    int fd = open_patiently(s, path, &status, err);
    if (fd < 0)
        return false;
    close(fd);
    *file = item_of_file(path, &status);
    return true;
}

static bool is_partial(const char *path, bool is_folder)
{
    struct slice name = slice_of(path_name(path));
    return slice_starts_with(name, SLICE(PARTIAL_PREFIX)) || slice_starts_with(name, SLICE(".nfs"));
}

/* A folder that is missing, or goes meanwhile, has nothing in it. */
static bool read_folder(const struct store *s, const char *folder, struct inventory *out,
                        struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    while (!inventory_walk(out, folder, &(struct walk_rules){1, .is_left_out = is_partial}, err)) {
        struct http_answer verdict = {.may_pass = errno == ESTALE};
        bool is_missing = err->code != ERR_OUT_OF_RANGE && (errno == ENOENT || errno == ENOTDIR);
        inventory_fini(out);
        if (is_missing)
            return true;
        if (!driver_may_retry(s, &verdict, &backoff, err))
            return false;
    }
    inventory_sort(out);
    return driver_check_wanted(s, err);
}

static bool list(const struct store *s, const char *prefix, unsigned flags, struct store_page *page,
                 struct inventory *out, struct err *err)
{
    struct inventory entries = {0};
    size_t before = out->count;
    bool ok = read_folder(s, parent_of(prefix).text, &entries, err);
    for (size_t i = 0; ok && i < entries.count && !(flags & LIST_ANY && out->count > before); i++) {
        const struct item *entry = &entries.items[i];
        if (slice_starts_with(slice_of(entry->name), slice_of(prefix)))
            ok = entry->kind == ITEM_FOLDER && flags & LIST_DEEP
                     ? list(s, entry->name, flags, page, out, err)
                     : inventory_add(out, *entry, err);
    }
    inventory_fini(&entries);
    return ok;
}

/* Returns with `*at` short of `end`, and errno set, if the file cannot be read. */
static bool copy_out(const struct store *s, int fd, uint64_t *at, uint64_t end, struct channel to,
                     struct err *err)
{
    char bytes[128 * KIB];
    while (*at < end) {
        errno = ESTALE; /* for a file that has shrunk */
        ssize_t got = pread(fd, bytes, MIN(sizeof bytes, end - *at), (off_t)*at);
        if (got <= 0)
            break;
        if (!driver_check_wanted(s, err) ||
            !driver_deliver(to, (struct slice){bytes, (size_t)got}, err))
            return false;
        *at += (uint64_t)got;
    }
    return true;
}

static bool check_version(int fd, const struct item *file, struct err *err)
{
    struct stat status;
    return (fstat(fd, &status) == 0 && version_equal(version_of_file(&status), file->version)) ||
           DRIVER_LOST_VERSION(err);
}

static bool download(const struct store *s, const struct item *file, uint64_t offset, uint64_t size,
                     struct channel to, struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    for (uint64_t at = offset, end = offset + size; at < end;) {
        struct stat status;
        int fd = open_patiently(s, file->name, &status, err);
        if (fd < 0)
            return err->code == ERR_NOT_FOUND ? DRIVER_LOST_VERSION(err) : false;
        uint64_t before = at;
        bool ok = check_version(fd, file, err) && copy_out(s, fd, &at, end, to, err);
        if (at > before)
            backoff_reset(&backoff);
        ok = ok &&
             (at < end ? may_pass(s, &backoff, file->name, err) : check_version(fd, file, err));
        close(fd);
        if (!ok)
            return false;
    }
    return true;
}

/* Locks what has the name now, as far as the file system and our rights allow. */
static int try_to_hold(const char *path, struct stat *status)
{
    int fd = open_file(path, O_RDWR, status); /* NFS locks only what is open for writing */
    if (fd < 0 && (errno == EACCES || errno == ETXTBSY))
        fd = open_file(path, O_RDONLY, status);
    if (fd < 0)
        return -1;
    ino_t held = status->st_ino;
    bool is_busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    int again = is_busy ? -1 : open_file(path, O_RDONLY, status);
    if (again >= 0)
        close(again);
    if (again >= 0 && status->st_ino == held)
        return fd;
    close(fd);
    errno = EAGAIN;
    return -1;
}

/* `*fd` is -1, and the version NO_VERSION, if there is no such file. */
static bool hold(const struct store *s, const char *path, int *fd, struct version *version,
                 struct err *err)
{
    struct backoff backoff = driver_backoff(s);
    struct stat status;
    while ((*fd = try_to_hold(path, &status)) < 0 && may_pass(s, &backoff, path, err))
        continue;
    *version = *fd < 0 ? NO_VERSION : version_of_file(&status);
    return *fd >= 0 || err->code == ERR_NOT_FOUND;
}

static bool remove_file(const struct store *s, const struct item *file, struct err *err)
{
    int fd;
    struct version now;
    if (!hold(s, file->name, &fd, &now, err))
        return false;
    if (fd < 0)
        return true;
    bool ok =
        !version_equal(now, file->version) || ((unlink(file->name) == 0 || errno == ENOENT ||
                                                err_system(err, "cannot remove %s", file->name)) &&
                                               sync_name(file->name, err));
    close(fd);
    return ok;
}

static bool has_version(const char *path, struct version version)
{
    struct stat status;
    int number = errno;
    bool has = stat(path, &status) == 0 && version_equal(version_of_file(&status), version);
    errno = number;
    return has;
}

static bool give_new_name(const char *partial, const char *path, struct version written,
                          struct err *err)
{
    if (link(partial, path) == 0 || has_version(path, written) ||
        (errno != EEXIST && renameat2(AT_FDCWD, partial, AT_FDCWD, path, RENAME_NOREPLACE) == 0))
        return true;
    return errno == EEXIST && !file_is_folder(path) ? DRIVER_LOST_RACE(err)
                                                    : err_system(err, "cannot write %s", path);
}

static bool give_name(const struct store *s, const char *partial, const char *path,
                      struct version replaced, struct version written, struct err *err)
{
    if (version_equal(replaced, NO_VERSION))
        return give_new_name(partial, path, written, err);
    int fd;
    struct version now;
    bool ok = hold(s, path, &fd, &now, err) &&
              (version_equal(replaced, ANY_VERSION) || version_equal(replaced, now) ||
               DRIVER_LOST_RACE(err)) &&
              (rename(partial, path) == 0 || has_version(path, written) ||
               err_system(err, "cannot write %s", path));
    if (fd >= 0)
        close(fd);
    return ok;
}

static int open_partial(const char *path, struct path *partial, struct err *err)
{
    *partial = path_format("%s" PARTIAL_PREFIX "%.12s", parent_of(path).text, entropy_text().text);
    int fd = open(partial->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct stat old;
    if (fd < 0)
        err_format_errno(err, "cannot make a file beside %s", path);
    else if (stat(path, &old) == 0 && S_ISREG(old.st_mode))
        fchmod(fd, old.st_mode & 0777);
    return fd;
}

static bool fill(const struct store *s, struct channel from, struct channel to,
                 struct version *written, struct err *err)
{
    struct feed feed;
    struct buf chunk = BUF_WITH_LIMIT(2 * MIB);
    bool ok = feed_open(&feed, s, from, err);
    while (ok && !feed.has_ended)
        ok = feed_read(&feed, &chunk, MIB, err) &&
             file_write_all(to.fd, buf_slice(&chunk), to.name, err);
    buf_fini(&chunk);

    /* The kernel's own clock is too coarse to tell two files that reuse one inode. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    futimens(to.fd, times);
    struct stat status;
    ok = ok && ((fsync(to.fd) == 0 && fstat(to.fd, &status) == 0) ||
                err_system(err, "cannot write %s", to.name));
    if (ok)
        *written = version_of_file(&status);
    return close(to.fd) == 0 ? ok : ok && err_system(err, "cannot write %s", to.name);
}

static bool upload(const struct store *s, struct channel from, const char *path,
                   struct version *version, struct err *err)
{
    if (!folder_create_for(path, err))
        return false;
    if (ends_in_slash(path)) /* a placeholder */
        return true;
    struct path partial;
    struct version written;
    int fd = open_partial(path, &partial, err);
    if (fd < 0)
        return false;
    bool ok = fill(s, from, (struct channel){fd, path}, &written, err) &&
              give_name(s, partial.text, path, *version, written, err);
    unlink(partial.text);
    if (ok)
        *version = written;
    return ok && sync_name(path, err);
}

static bool check_upload(const struct store *s, const char *path, struct err *err)
{
    struct path nearest = path_format("%s", path), partial;
    for (char *slash;
         (slash = strrchr(nearest.text, '/')) && slash > nearest.text &&
         !file_exists(path_format("%.*s", (int)(slash - nearest.text), nearest.text).text);)
        *slash = '\0';
    int fd = open_partial(nearest.text, &partial, err);
    if (fd < 0)
        return false;
    close(fd);
    unlink(partial.text);
    return true;
}

static bool make_folder(const struct store *s, const char *path, struct err *err)
{
    return file_exists(path) ? err_set(err, ERR_ALREADY_EXISTS, "%s exists already", path)
                             : folder_create(path, err);
}

static bool remove_folder(const struct store *s, const char *path, struct err *err)
{
    return rmdir(path) == 0 || err_system(err, "cannot remove %s", path);
}

const struct driver folder_driver = {
    .make_bucket = make_folder,
    .remove_bucket = remove_folder,
    .list = list,
    .get = get,
    .remove = remove_file,
    .download = download,
    .upload = upload,
    .check_upload = check_upload,
};
