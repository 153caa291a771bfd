#include "platform/executor/remote/lease.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/tree.h"
#include "platform/executor/gcs_view.h"
#include "platform/executor/paths.h"

#define LEASES ".leases" /* which is no project's name */

struct path lease_folder(const char *buckets, const char *gang)
{
    return path_format("%s/" LEASES "/%s", buckets, gang);
}

/* Outposts may run as other users. */
static bool make_folder(const char *path, mode_t mode, struct err *err)
{
    return (mkdir(path, mode) == 0 ? chmod(path, mode) == 0 : errno == EEXIST) ||
           err_system(err, "cannot make the folder %s", path);
}

static bool make_mount_points(const char *project_folder, const char *folder, struct err *err)
{
    DIR *listing = opendir(project_folder);
    if (!listing)
        return err_system(err, "cannot read %s", project_folder);
    bool ok = make_folder(folder, 0755, err);
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        if (*entry->d_name != '.' &&
            path_is_plain_folder(path_join(project_folder, entry->d_name).text))
            ok = make_folder(path_join(folder, entry->d_name).text, 0755, err);
    closedir(listing);
    return ok;
}

bool lease_grant(const char *project_folder, const char *gang, struct err *err)
{
    const char *project = path_name(project_folder);
    struct path buckets = path_format("%.*s", (int)(project - project_folder), project_folder);
    struct path lease = lease_folder(buckets.text, gang), link = path_join(lease.text, LEASE_LINK);
    return make_folder(lease_folder(buckets.text, "").text, 0711, err) &&
           make_folder(lease.text, 0755, err) &&
           make_folder(path_join(lease.text, LEASE_NOTES).text, 0777, err) &&
           make_mount_points(project_folder, path_join(lease.text, LEASE_MOUNT_POINTS).text, err) &&
           (symlink(path_join("../..", project).text, link.text) == 0 || errno == EEXIST ||
            err_system(err, "cannot make %s", link.text));
}

/* It never looks inside one, where it might find a bucket. Nor does it follow a link, which a
 * replica with no sandbox can put in the folder's place. */
static bool remove_mount_points(const char *folder, struct err *err)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        bool has_none =
            errno == ENOENT || errno == ENOTDIR || err_system(err, "cannot read %s", folder);
        if (fd >= 0)
            close(fd);
        return has_none;
    }
    bool ok = true;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (*entry->d_name != '.' && unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR) != 0 &&
            errno != ENOENT)
            ok = err_system(err, "cannot remove %s/%s", folder, entry->d_name);
    closedir(listing);
    return ok;
}

bool lease_revoke(const char *buckets, const char *gang, struct err *err)
{
    struct path lease = lease_folder(buckets, gang);
    return remove_mount_points(path_join(lease.text, LEASE_MOUNT_POINTS).text, err) &&
           (tree_remove(lease.text, err) || !file_exists(lease.text));
}
