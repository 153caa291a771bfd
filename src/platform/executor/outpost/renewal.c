#include "platform/executor/outpost/renewal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/tree.h"
#include "platform/bucket/beneath.h"
#include "platform/executor/remote/lease.h"
#include "platform/executor/wanted.h"
#include "storage/cache/block_file.h"

#define DONE_NOTE LEASE_NOTES "/renewed"
#define PAUSE_MS 100
#define MOST_DEPTH 64

static const char *const variables[] = {"AIP_CHECKPOINT_DIR", "AIP_MODEL_DIR",
                                        "AIP_TENSORBOARD_LOG_DIR", CHECKPOINTS_VARIABLE};
static const char *const trainers_flags[] = {"--out", "--checkpoint-dir", "--checkpoint_dir"};

static void find_folders(const struct replica_plan *r, struct strset *uris)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        wanted_by_text(slice_of(json_get_string(r->env, variables[i])), uris);
    if (strcmp(r->image, "trainyard") != 0 ||
        !slice_equal(json_slice(json_array_get(r->args, 0)), SLICE("train")))
        return;
    for (size_t i = 1; i < json_array_size(r->args); i++) {
        struct slice value = json_slice(json_array_get(r->args, i)),
                     flag = slice_take_until(&value, '=');
        for (size_t n = 0; n < COUNT_OF(trainers_flags); n++)
            if (slice_equal(flag, slice_of(trainers_flags[n])))
                wanted_by_text(value.size ? value : json_slice(json_array_get(r->args, i + 1)),
                               uris);
    }
}

static bool copy_file(int from, int to, const char *name, struct err *err)
{
    struct stat status;
    int old = beneath_open_file(from, name, &status);
    if (old < 0)
        return beneath_was_absent() || err_system(err, "cannot read %s", name);
    int copy = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & 0777);
    bool ok = (copy >= 0 || err_system(err, "cannot copy %s", name)) &&
              block_file_copy(old, (uint64_t)status.st_size, (struct channel){copy, name}, err) &&
              ((futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim}) == 0 &&
                fsync(copy) == 0) ||
               err_system(err, "cannot copy %s", name));
    if (copy >= 0)
        close(copy);
    close(old);
    return ok;
}

static bool copy_link(int from, int to, const char *name, struct err *err)
{
    struct path target = {""};
    return (readlinkat(from, name, target.text, PATH_MAX) >= 0 &&
            symlinkat(target.text, to, name) == 0) ||
           err_system(err, "cannot copy the link %s", name);
}

/* Copies what is in `from` to `to`; or else it `moves` those files over their namesakes. */
static bool carry_over(int from, int to, bool moves, int depth, struct err *err);

static bool carry_folder(int from, int to, const char *name, const char *new_name, bool moves,
                         int depth, struct err *err)
{
    int inner_from = beneath_open_folder(from, slice_of(name));
    int inner_to = beneath_make_folders(to, slice_of(new_name), 0777);
    bool ok = inner_from >= 0 && inner_to >= 0
                  ? carry_over(inner_from, inner_to, moves, depth + 1, err)
                  : err_system(err, "cannot copy the folder %s", name);
    if (inner_from >= 0)
        close(inner_from);
    if (inner_to >= 0)
        close(inner_to);
    return ok;
}

static bool carry_over(int from, int to, bool moves, int depth, struct err *err)
{
    if (depth > MOST_DEPTH)
        return err_set(err, ERR_OUT_OF_RANGE, "it is more than %d folders deep", MOST_DEPTH);
    DIR *listing = beneath_read_folder(from, SLICE(""));
    if (!listing)
        return err_system(err, "cannot read a folder");
    bool ok = true;
    for (const struct dirent *entry; ok && (errno = 0, entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            ok = errno == ENOENT || err_system(err, "cannot read %s", name);
        else if (S_ISDIR(status.st_mode))
            ok = carry_folder(from, to, name, name, moves, depth, err);
        else if (moves)
            ok = renameat(from, name, to, name) == 0 || err_system(err, "cannot replace %s", name);
        else
            ok = (S_ISLNK(status.st_mode) ? copy_link : copy_file)(from, to, name, err);
    }
    ok = ok && (!errno || err_system(err, "cannot read a folder"));
    closedir(listing);
    return ok && (fsync(to) == 0 || err_system(err, "cannot sync a folder"));
}

static void remove_copies(int parent, const char *prefix)
{
    DIR *listing = beneath_read_folder(parent, SLICE(""));
    if (!listing)
        return;
    struct err ignored;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (slice_starts_with(slice_of(entry->d_name), slice_of(prefix)))
            (void)!tree_remove(path_format("/proc/self/fd/%d/%s", parent, entry->d_name).text,
                               &ignored);
    closedir(listing);
}

static bool check_lease(const struct gang_plan *plan, struct err *err)
{
    return file_exists(plan->lease) || err_set(err, ERR_ABORTED, "the server has given it up");
}

/* A successor removes our copy after the server has revoked our lease. So if the lease is there
 * once the copy is, any exchange that succeeds comes before the successor's own. */
static bool renew_in(const struct gang_plan *plan, int parent, const char *name, struct err *err)
{
    struct path prefix = path_format(".renewal-%016" PRIx64 "-", checksum_of(name, strlen(name)));
    struct path copy = path_format("%s%s", prefix.text, plan->id);
    if (!check_lease(plan, err))
        return false;
    remove_copies(parent, prefix.text);
    bool ok = carry_folder(parent, parent, name, copy.text, false, 0, err) &&
              check_lease(plan, err) &&
              (renameat2(parent, copy.text, parent, name, RENAME_EXCHANGE) == 0 ||
               carry_folder(parent, parent, copy.text, name, true, 0, err));
    remove_copies(parent, copy.text);
    return ok;
}

/* Sets errno if it is not. */
static bool is_folder(int root, const char *path)
{
    struct stat status;
    if (!beneath_stat(root, path, &status))
        return false;
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode);
}

/* What is not a folder inside a bucket on this file system is passed over. */
static bool renew(const struct gang_plan *plan, const char *uri, struct err *err)
{
    struct path bucket = path_format("%.*s", (int)wanted_bucket(uri).size, wanted_bucket(uri).data);
    struct slice inside = slice_of(wanted_bucket(uri).data + strlen(bucket.text));
    slice_take_prefix(&inside, SLICE("/"));
    slice_take_suffix(&inside, SLICE("/"));
    const char *backing =
        json_get_string(json_object_get(plan->backed_buckets, bucket.text), "folder");
    struct path path = path_format("%s%s%.*s", *backing ? "" : bucket.text, *backing ? "" : "/",
                                   (int)inside.size, inside.data);
    if (!inside.size || !uri_name_stays_beneath(path.text) ||
        json_is_true(
            json_object_get(json_object_get(plan->backed_buckets, bucket.text), "readOnly")))
        return true;
    int root = open(*backing ? backing : plan->bucket_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int parent =
        root >= 0 && is_folder(root, path.text) ? beneath_open_parent(root, path.text) : -1;
    bool ok = parent >= 0 ? renew_in(plan, parent, path_name(path.text), err)
                          : beneath_was_absent() || err_system(err, "cannot read it");
    if (parent >= 0)
        close(parent);
    if (root >= 0)
        close(root);
    return ok || err_wrap(err, "cannot take %s from the attempt that was lost", uri);
}

/* Opening its folder makes an NFS client forget that it was absent. */
static bool await_note(const struct gang_plan *plan, int stop_fd, struct err *err)
{
    while (!file_exists(path_join(plan->lease, DONE_NOTE).text)) {
        DIR *notes = opendir(path_join(plan->lease, LEASE_NOTES).text);
        if (!notes)
            return err_system(err, "cannot read its lease");
        closedir(notes);
        if (poll(&(struct pollfd){stop_fd, POLLIN}, 1, PAUSE_MS) > 0)
            return err_set(err, ERR_CANCELLED, "stopped");
    }
    return true;
}

bool renewal_run(const struct gang_plan *plan, bool is_first_post, int stop_fd, struct err *err)
{
    if (!is_first_post)
        return await_note(plan, stop_fd, err);
    struct strset uris = {0};
    for (size_t i = 0; i < plan->replica_count; i++)
        find_folders(&plan->replicas[i], &uris);
    bool ok = true;
    for (uint32_t i = 0; ok && i < uris.count; i++)
        ok = renew(plan, uris.items[i].data, err);
    strset_fini(&uris);
    struct path note = path_join(plan->lease, DONE_NOTE);
    return ok && (mknod(note.text, S_IFREG | 0644, 0) == 0 ||
                  err_system(err, "cannot make %s", note.text));
}
