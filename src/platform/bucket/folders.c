#include "platform/bucket/folders.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/store.h"

#define PROJECT_MODE 0555
#define PROJECT_MODE_WHILE_CHANGING 0755
#define PRUNABLE S_ISVTX

/* Takes the lock, and returns the project's folder ready for a change. */
static int begin_project_change(struct buckets *store, const char *project_id)
{
    pthread_mutex_lock(&store->folders_lock);
    int fd = beneath_make_folders(store->root_fd, slice_of(project_id), PROJECT_MODE);
    if (fd >= 0)
        fchmod(fd, PROJECT_MODE_WHILE_CHANGING); /* if it fails, so does the change */
    return fd;
}

static void end_project_change(struct buckets *store, int fd)
{
    if (fd >= 0) {
        fchmod(fd, PROJECT_MODE);
        close(fd);
    }
    pthread_mutex_unlock(&store->folders_lock);
}

static bool has_folder(int root, const char *path, mode_t *mode)
{
    struct stat status;
    bool found = beneath_stat(root, path, &status) && S_ISDIR(status.st_mode);
    *mode = found ? status.st_mode & ALLPERMS : 0;
    return found;
}

bool folders_make_bucket(struct buckets *store, const char *project_id, const char *bucket,
                         struct err *err)
{
    struct path path = path_format("%s/%s", project_id, bucket ? bucket : "");
    mode_t mode;
    bool exists = has_folder(store->root_fd, path.text, &mode);
    if (exists && has_folder(store->root_fd, project_id, &mode) && mode == PROJECT_MODE)
        return true;

    int project = begin_project_change(store, project_id);
    bool ok = project >= 0 &&
              (!bucket || has_folder(project, bucket, &mode) ||
               (beneath_remove_hollow(project, bucket) && mkdirat(project, bucket, 0777) == 0));
    if (!ok)
        err_format_errno(err, "cannot make the folder %s/%s", store->root.text, path.text);
    end_project_change(store, project);
    return ok && (beneath_sync_folders(store->root_fd, name_folder(slice_of(path.text)), 0) ||
                  err_system(err, "cannot sync the folder %s/%s", store->root.text, project_id));
}

void folders_restore_modes(struct buckets *store, const char *project_id)
{
    DIR *project = beneath_read_folder(store->root_fd, slice_of(project_id));
    if (!project)
        return;
    bool is_folder;
    for (const char *name; (name = beneath_next_entry(project, &is_folder));)
        beneath_permit(dirfd(project), name, S_IFDIR | S_IRWXU);
    closedir(project);
}

bool folders_remove_bucket(const struct bucket *bucket, struct err *err)
{
    int project = begin_project_change(bucket->store, bucket->project.id);
    bool ok = (project >= 0 && beneath_remove_hollow(project, bucket->name)) ||
              err_system(err, "cannot remove the folder of the bucket \"%s\"", bucket->name);
    end_project_change(bucket->store, project);
    return ok;
}

bool folders_in_use(struct txn *t, const struct bucket *bucket, const char *folder)
{
    int root = bucket_root(bucket);
    struct path path = bucket_path(bucket, folder);
    if (beneath_holds_file(root, slice_of(path.text), strlen(path.text) + OBJECT_NAME_MAX, NULL))
        return true;
    struct cursor c = sql_query(t,
                                "SELECT name FROM objects WHERE bucket = ? AND name >= ? AND "
                                "name < ? AND substr(name, -1) = '/'",
                                sql_int(bucket->id), sql_text(folder),
                                sql_text(path_format("%s\xff", folder).text));
    for (mode_t mode; cursor_next(&c);)
        if (has_folder(root, bucket_path(bucket, cursor_text(&c, 0)).text, &mode))
            return true;
    return false;
}

static bool refuse_beside(const char *name, struct slice other, const char *what, struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT,
                   "\"%s\" cannot be stored, because objects are files here and \"%s\" is %s",
                   text_shown(slice_of(name)).text, text_shown(other).text, what);
}

/* Names the first part of the way that is no folder. */
static bool refuse_blocked(const struct bucket *bucket, const char *name, struct err *err)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct path part = path_format("%.*s", (int)(slash - name), name);
        struct stat status;
        if (beneath_stat(bucket_root(bucket), bucket_path(bucket, part.text).text, &status) &&
            !S_ISDIR(status.st_mode))
            return refuse_beside(name, slice_of(part.text),
                                 S_ISREG(status.st_mode) ? "an object, not a folder"
                                                         : "a link or special file, not a folder",
                                 err);
    }
    return true;
}

bool folders_check_way(struct txn *t, const struct bucket *bucket, const char *name,
                       struct err *err)
{
    struct stat status;
    if (!beneath_stat(bucket_root(bucket), bucket_path(bucket, name).text, &status))
        return errno == ENOENT || refuse_blocked(bucket, name, err);
    if (name_is_folder(name) || !S_ISDIR(status.st_mode))
        return true;
    struct path folder = path_format("%s/", name);
    return !folders_in_use(t, bucket, folder.text) ||
           refuse_beside(name, slice_of(folder.text), "a folder that is in use", err);
}

static bool cannot_store(const struct bucket *bucket, const char *name, struct err *err)
{
    err_format_errno(err, "cannot store \"%s\"", text_shown(slice_of(name)).text);
    return refuse_blocked(bucket, name, err) && err_false();
}

static void set_prunable(int fd, bool is_prunable)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && is_prunable != ((status.st_mode & PRUNABLE) != 0))
        fchmod(fd, (status.st_mode & ALLPERMS) ^ PRUNABLE);
}

static pthread_mutex_t *lock_of(const struct bucket *bucket)
{
    return bucket->backing ? &bucket->backing->folders_lock : &bucket->store->folders_lock;
}

/* Takes the lock, and returns the folder that `name` lies in, or that it is. */
static int begin_filling(const struct bucket *bucket, const char *name, struct err *err)
{
    bool has_bucket = folders_make_bucket(bucket->store, bucket->project.id, bucket->name, err);
    pthread_mutex_lock(lock_of(bucket));
    if (!has_bucket)
        return -1;
    struct path path = bucket_path(bucket, name);
    int fd = beneath_make_folders(bucket_root(bucket), name_folder(slice_of(path.text)),
                                  0777 | PRUNABLE);
    if (fd < 0)
        cannot_store(bucket, name, err);
    return beneath_writable(fd);
}

static void end_filling(const struct bucket *bucket, int fd)
{
    pthread_mutex_unlock(lock_of(bucket));
    if (fd >= 0)
        close(fd);
}

bool folders_keep(const struct bucket *bucket, const char *folder, struct err *err)
{
    int fd = begin_filling(bucket, folder, err);
    if (fd >= 0)
        set_prunable(fd, false);
    end_filling(bucket, fd);
    return fd >= 0;
}

static bool rename_into(int from, const char *from_name, int to, const char *name, bool may_replace)
{
    struct stat status;
    if (fstatat(to, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(status.st_mode) &&
        !beneath_remove_hollow(to, name))
        return false;
    if (renameat2(from, from_name, to, name, may_replace ? 0 : RENAME_NOREPLACE) == 0)
        return true;
    return errno == EINVAL && renameat(from, from_name, to, name) == 0; /* NFS has no such flag */
}

bool folders_place(const struct bucket *bucket, int from, const char *from_name, const char *name,
                   bool may_replace, struct err *err)
{
    int fd = begin_filling(bucket, name, err);
    bool ok = fd >= 0;
    if (ok && !rename_into(from, from_name, fd, path_name(name), may_replace))
        ok = errno == EEXIST
                 ? err_set(err, ERR_CONDITION_FAILED, "a precondition does not hold: \"%s\" exists",
                           text_shown(slice_of(name)).text)
                 : cannot_store(bucket, name, err);
    end_filling(bucket, fd);
    return ok;
}

bool folders_sync(const struct bucket *bucket, const char *name, struct err *err)
{
    struct path path = bucket_path(bucket, name);
    struct slice whole = slice_of(path.text);
    return beneath_sync_folders(bucket_root(bucket), name_folder(whole),
                                whole.size - strlen(name)) ||
           err_system(err, "cannot sync the folder of \"%s\"", text_shown(slice_of(name)).text);
}

static bool prune_one(int root, const char *path)
{
    int parent = beneath_open_parent(root, path);
    if (parent < 0)
        return false;
    mode_t mode;
    bool pruned = has_folder(parent, path_name(path), &mode) && (mode & PRUNABLE) &&
                  unlinkat(parent, path_name(path), AT_REMOVEDIR) == 0;
    close(parent);
    return pruned;
}

void folders_prune(const struct bucket *bucket, const char *name)
{
    int root = bucket_root(bucket);
    struct path path = bucket_path(bucket, name);
    char *inside = path.text + strlen(path.text) - strlen(name);

    pthread_mutex_lock(lock_of(bucket));
    int fd = name_is_folder(name) ? beneath_open_folder(root, slice_of(path.text)) : -1;
    if (fd >= 0) {
        set_prunable(fd, true);
        close(fd);
    }
    for (char *slash; (slash = strrchr(inside, '/'));) {
        *slash = '\0';
        if (!prune_one(root, path.text))
            break;
    }
    pthread_mutex_unlock(lock_of(bucket));
}
