#include "platform/bucket/writes.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/entropy.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/folders.h"
#include "platform/bucket/hosted.h"
#include "platform/bucket/records.h"
#include "platform/bucket/sealed.h"
#include "platform/bucket/store.h"

/* A file on its way to a name. */
struct arrival {
    int folder;
    const char *file_name;
    int fd;
    const char *old_name; /* in the same bucket, if it is being moved */
    bool has_arrived;

    /* In a hosted bucket. */
    const struct object *original; /* if it is being moved */
    struct version replaced;
};

static bool begin_change(const struct bucket *bucket, struct hold *hold, struct err *err)
{
    if (!bucket_check_writable(bucket, err) || !backing_enter(bucket->backing, err))
        return false;
    hold_take(&bucket->store->holds, hold);
    return true;
}

static bool end_change(const struct bucket *bucket, struct hold *hold, bool ok)
{
    hold_release(&bucket->store->holds, hold);
    return backing_leave(bucket->backing, ok);
}

/* Gives the generation that the name has now, or 0, and its version in the store. */
static bool check_target(const struct bucket *bucket, const char *name, const struct change *change,
                         int64_t *generation, struct version *version, struct err *err)
{
    struct object old = {0};
    bool ok = object_check_name(slice_of(name), err) &&
              object_look_held(bucket, name, &old, NULL, err) &&
              conditions_check(&change->conditions, old.revision, name, err);
    *generation = old.revision.generation;
    *version = old.version;
    object_fini(&old);
    if (!ok)
        return false;
    if (*generation)
        return !change->may_replace || change->may_replace(change->context, err);
    if (bucket_is_hosted(bucket))
        return true;
    struct txn *t = db_begin_read(bucket->store->db);
    return db_end(t, folders_check_way(t, bucket, name, err), err);
}

bool object_check_write(const struct bucket *bucket, const char *name, const struct change *change,
                        struct err *err)
{
    int64_t generation;
    struct version version;
    struct hold hold = {bucket->id, {name}};
    return begin_change(bucket, &hold, err) &&
           end_change(bucket, &hold,
                      check_target(bucket, name, change, &generation, &version, err));
}

static bool put_row(struct txn *t, const struct bucket *bucket, const struct object *object,
                    struct err *err)
{
    return record_put(t, bucket, object) ||
           err_set(err, ERR_NOT_FOUND, "the bucket \"%s\" has been deleted", bucket->name);
}

/* Step 2. */
static bool announce(const struct bucket *bucket, const char *name, struct arrival *arrival,
                     const struct change *change, struct object *object, struct err *err)
{
    int64_t old_generation;
    if (!check_target(bucket, name, change, &old_generation, &arrival->replaced, err))
        return false;
    struct txn *t = db_begin_write(bucket->store->db);
    int64_t newest = record_newest(t, bucket, name), now = timestamp_now();
    snprintf(object->name, sizeof object->name, "%s", name);
    object->update_time_us = MAX(now, MAX(newest, old_generation) + 1);
    object->revision = (struct revision){object->update_time_us, 1};
    object->file.ctime_ns = 0;
    return change_commit(change, t, put_row(t, bucket, object, err), err);
}

/* What the conditions were checked on must still be there, whoever else writes to the store. */
static bool put_in_store(const struct bucket *bucket, const struct arrival *arrival,
                         const struct conditions *c, struct object *object, struct err *err)
{
    if (arrival->original)
        return hosted_copy(bucket, arrival->original, object, err);
    bool is_conditional = c->generation_match.is_set || c->etag_match || c->etag_none_match;
    return hosted_put(bucket, arrival->fd, is_conditional ? arrival->replaced : ANY_VERSION, object,
                      err);
}

/* Step 3, up to the sync. */
static bool put_in_place(const struct bucket *bucket, const struct arrival *arrival,
                         const struct change *change, struct object *object, struct err *err)
{
    if (bucket_is_hosted(bucket))
        return put_in_store(bucket, arrival, &change->conditions, object, err);
    if (name_is_folder(object->name))
        return folders_keep(bucket, object->name, err);
    struct condition match = change->conditions.generation_match;
    if (!folders_place(bucket, arrival->folder, arrival->file_name, object->name,
                       !match.is_set || match.value != 0, err))
        return false;
    struct stat status;
    if (fstat(arrival->fd, &status) == 0)
        object->file.ctime_ns = file_mark_of(&status).ctime_ns;
    return true;
}

/* Steps 2 to 4, for an object whose mark, checksums and attributes are set. */
static bool arrive(const struct bucket *bucket, const char *name, struct arrival *arrival,
                   const struct change *change, struct object *object, struct err *err)
{
    if (!announce(bucket, name, arrival, change, object, err))
        return false;
    int64_t generation = object->revision.generation;
    arrival->has_arrived = put_in_place(bucket, arrival, change, object, err);
    if (arrival->has_arrived && !bucket_is_hosted(bucket) &&
        !(folders_sync(bucket, name, err) &&
          (!arrival->old_name || folders_sync(bucket, arrival->old_name, err))))
        return false; /* either file may be there after a power cut, so both rows stay */

    struct txn *t = db_begin_write(bucket->store->db);
    if (arrival->has_arrived) {
        record_put(t, bucket, object);
        record_forget(t, bucket, name, 0, generation - 1);
        if (arrival->old_name)
            record_forget(t, bucket, arrival->old_name, 0, INT64_MAX);
    } else {
        record_forget(t, bucket, name, generation, generation);
    }
    records_end_optional(t);
    return arrival->has_arrived;
}

/* Step 1. The file's time is set from the precise clock, so that a job's write within the same tick
 * of the file system's clock still changes it. */
static bool seal(int fd, uint64_t size, struct file_mark *mark, struct err *err)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    struct stat status;
    clock_gettime(CLOCK_REALTIME, &times[1]);
    if (ftruncate(fd, (off_t)size) != 0 || futimens(fd, times) != 0 || fsync(fd) != 0 ||
        fstat(fd, &status) != 0)
        return err_system(err, "cannot store the object");
    *mark = file_mark_of(&status);
    return true;
}

static bool check_placeholder(const char *name, uint64_t size, struct err *err)
{
    return size == 0 || err_set(err, ERR_INVALID_ARGUMENT,
                                "\"%s\" must be empty: objects are files here, and a name that "
                                "ends in a slash is a folder",
                                text_shown(slice_of(name)).text);
}

static bool write_piece(void *fd, struct slice piece, struct err *err)
{
    return file_write_all(*(int *)fd, piece, "the object", err);
}

/* A rename cannot leave its file system, so the draft is copied to the backing's first. */
static bool arrive_by_copy(const struct bucket *bucket, const char *name, const struct draft *draft,
                           const struct change *change, struct object *object, struct err *err)
{
    struct path copy = path_format(BACKING_ARRIVAL_PREFIX "%s", entropy_text().text);
    int top = beneath_open_folder(bucket_root(bucket), slice_of(bucket_path(bucket, "").text));
    int fd = top < 0 ? -1 : openat(top, copy.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct arrival arrival = {top, copy.text, fd};
    bool ok = (((fd >= 0 || err_system(err, "cannot store the object")) &&
                read_in_pieces(draft->fd, 0, draft->size, write_piece, &fd, err) &&
                seal(fd, draft->size, &object->file, err)) ||
               backing_blame(bucket->backing, err)) &&
              arrive(bucket, name, &arrival, change, object, err);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && !arrival.has_arrived)
        unlinkat(top, copy.text, 0);
    if (top >= 0)
        close(top);
    return ok;
}

/* Step 1, where it needs no backing. */
static bool prepare(const struct bucket *bucket, const char *name, const struct draft *draft,
                    struct file_mark *mark, struct err *err)
{
    if (name_is_folder(name))
        return check_placeholder(name, draft->size, err);
    if (!bucket->backing)
        return seal(draft->fd, draft->size, mark, err);
    mark->size = (int64_t)draft->size;
    return ftruncate(draft->fd, mark->size) == 0 || err_system(err, "cannot store the object");
}

bool object_publish(const struct bucket *bucket, const struct object_plan *plan,
                    struct draft *draft, const struct change *change, struct object *object,
                    struct err *err)
{
    object->checksums = digest_so_far(&draft->digest);
    object->attributes = json_deep_copy(plan->attributes);
    struct hold hold = {bucket->id, {plan->name}};
    if (!checksums_verify(&plan->given, &object->checksums, err) ||
        !prepare(bucket, plan->name, draft, &object->file, err) ||
        !begin_change(bucket, &hold, err))
        return false;

    bool is_file = !name_is_folder(plan->name) && !bucket_is_hosted(bucket);
    struct arrival arrival = {bucket->store->staging_fd, draft->name, draft->fd};
    bool ok = is_file && bucket->backing
                  ? arrive_by_copy(bucket, plan->name, draft, change, object, err)
                  : arrive(bucket, plan->name, &arrival, change, object, err);
    if (arrival.has_arrived && is_file)
        *draft->name = '\0';
    return end_change(bucket, &hold, ok);
}

static bool edit_held(const struct bucket *bucket, const char *name,
                      bool (*edit)(void *context, json_t *attributes, struct err *err),
                      const struct change *change, struct object *object, struct err *err)
{
    if (!object_look_held(bucket, name, object, NULL, err) ||
        !object_require(bucket, name, object, &change->conditions, err))
        return false;
    if (!object->attributes)
        object->attributes = json_object();
    if (!edit(change->context, object->attributes, err))
        return false;
    object->revision.metageneration++;
    object->update_time_us = timestamp_now();

    struct txn *t = db_begin_write(bucket->store->db);
    record_forget(t, bucket, name, 0, INT64_MAX);
    return change_commit(change, t, put_row(t, bucket, object, err), err);
}

bool object_edit(const struct bucket *bucket, const char *name,
                 bool (*edit)(void *context, json_t *attributes, struct err *err),
                 const struct change *change, struct object *object, struct err *err)
{
    struct hold hold = {bucket->id, {name}};
    return begin_change(bucket, &hold, err) &&
           end_change(bucket, &hold, edit_held(bucket, name, edit, change, object, err));
}

static bool remove_file(const struct bucket *bucket, const char *name, struct err *err)
{
    int folder = beneath_open_parent(bucket_root(bucket), bucket_path(bucket, name).text);
    bool ok = (folder >= 0 && unlinkat(beneath_writable(folder), path_name(name), 0) == 0) ||
              beneath_was_absent() ||
              err_system(err, "cannot delete \"%s\"", text_shown(slice_of(name)).text);
    if (folder >= 0)
        close(folder);
    return ok && folders_sync(bucket, name, err);
}

/* Renaming does nothing when both names are hard links to one file. */
static bool was_left_behind(const struct arrival *arrival, const struct object *object)
{
    struct stat status;
    return arrival->fd >= 0 &&
           fstatat(arrival->folder, arrival->file_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           file_mark_of(&status).inode == object->file.inode;
}

static bool move_file(const struct bucket *bucket, const char *from, int fd, const char *to,
                      const struct change *change, struct object *object, struct err *err)
{
    struct arrival arrival = {-1, path_name(from), fd, from};
    bool ok = true;
    if (fd >= 0) {
        arrival.folder = beneath_writable(
            beneath_open_parent(bucket_root(bucket), bucket_path(bucket, from).text));
        ok = (arrival.folder >= 0 && fsync(fd) == 0) || /* a job may not have synced it */
             err_system(err, "cannot move \"%s\"", text_shown(slice_of(from)).text);
    }
    ok = ok && arrive(bucket, to, &arrival, change, object, err) &&
         (!was_left_behind(&arrival, object) || remove_file(bucket, from, err));
    if (ok)
        folders_prune(bucket, from);
    if (arrival.folder >= 0)
        close(arrival.folder);
    return ok;
}

static bool move_hosted(const struct bucket *bucket, const char *from, const char *to,
                        const struct change *change, struct object *object, struct err *err)
{
    const struct object original = *object;
    struct arrival arrival = {-1, NULL, -1, from, .original = &original};
    return arrive(bucket, to, &arrival, change, object, err) &&
           (hosted_remove(bucket, &original, err) ||
            err_wrap(err, "the object was copied, but the original is left"));
}

bool object_move(const struct bucket *bucket, const char *from,
                 const struct conditions *from_conditions, const char *to,
                 const struct change *change, struct object *object, struct err *err)
{
    if (strcmp(from, to) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "an object cannot be moved to its own name");
    if (name_is_folder(from) != name_is_folder(to))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "a name that ends in a slash is a folder here, so both must or neither");
    int fd = -1;
    struct hold hold = {bucket->id, {from, to}};
    if (!begin_change(bucket, &hold, err))
        return false;
    bool ok = object_look_held(bucket, from, object, &fd, err) &&
              object_require(bucket, from, object, from_conditions, err) &&
              (bucket_is_hosted(bucket) ? move_hosted(bucket, from, to, change, object, err)
                                        : move_file(bucket, from, fd, to, change, object, err));
    if (fd >= 0)
        close(fd);
    return end_change(bucket, &hold, ok);
}

/* The audit record comes first, unless the disk is full: then the file goes first, to make room. */
static bool delete_contents(const struct bucket *bucket, const struct object *object,
                            const struct change *change, struct err *err)
{
    const char *name = object->name;
    bool is_audited = change_commit(change, db_begin_write(bucket->store->db), true, err);
    if ((!is_audited && err->code != ERR_RESOURCE_EXHAUSTED) ||
        !(bucket_is_hosted(bucket) ? hosted_remove(bucket, object, err)
                                   : remove_file(bucket, name, err)))
        return false;
    struct txn *t = db_begin_write(bucket->store->db);
    record_forget(t, bucket, name, 0, INT64_MAX);
    if (is_audited)
        records_end_optional(t);
    else if (!change_commit(change, t, true, err))
        log_warning("gs://%s/%s was deleted, but that is not in the audit log: %s", bucket->name,
                    name, err->message);
    return true;
}

static bool delete_placeholder(const struct bucket *bucket, const char *name,
                               const struct change *change, struct err *err)
{
    struct txn *t = db_begin_write(bucket->store->db);
    record_forget(t, bucket, name, 0, INT64_MAX);
    return change_commit(change, t, true, err);
}

bool object_delete(const struct bucket *bucket, const char *name, const struct change *change,
                   struct err *err)
{
    struct hold hold = {bucket->id, {name}};
    if (!begin_change(bucket, &hold, err))
        return false;
    struct object object = {0};
    bool has_folders = !bucket_is_hosted(bucket);
    bool ok = object_look_held(bucket, name, &object, NULL, err) &&
              object_require(bucket, name, &object, &change->conditions, err) &&
              (has_folders && name_is_folder(name) ? delete_placeholder(bucket, name, change, err)
                                                   : delete_contents(bucket, &object, change, err));
    if (ok && has_folders)
        folders_prune(bucket, name);
    object_fini(&object);
    return end_change(bucket, &hold, ok);
}
