#include "platform/bucket/writes.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/folders.h"
#include "platform/bucket/records.h"
#include "platform/bucket/store.h"

/* A file on its way to a name. */
struct arrival {
    int folder;
    const char *file_name;
    int fd;
    const char *old_name; /* in the same bucket, if it is being moved */
    bool has_arrived;
};

/* Gives the generation that the name has now, or 0. */
static bool check_target(const struct bucket *bucket, const char *name, const struct change *change,
                         int64_t *generation, struct err *err)
{
    struct object old = {0};
    bool ok = object_check_name(slice_of(name), err) &&
              object_look_held(bucket, name, &old, NULL, err) &&
              conditions_check(&change->conditions, old.revision, name, err);
    *generation = old.revision.generation;
    object_fini(&old);
    if (!ok)
        return false;
    if (*generation)
        return !change->may_replace || change->may_replace(change->context, err);
    struct txn *t = db_begin_read(bucket->store->db);
    return db_end(t, folders_check_way(t, bucket, name, err), err);
}

bool object_check_write(const struct bucket *bucket, const char *name, const struct change *change,
                        struct err *err)
{
    int64_t generation;
    struct hold hold = {bucket->id, {name}};
    hold_take(&bucket->store->holds, &hold);
    bool ok = check_target(bucket, name, change, &generation, err);
    hold_release(&bucket->store->holds, &hold);
    return ok;
}

static bool put_row(struct txn *t, const struct bucket *bucket, const struct object *object,
                    struct err *err)
{
    return record_put(t, bucket, object) ||
           err_set(err, ERR_NOT_FOUND, "the bucket \"%s\" has been deleted", bucket->name);
}

/* Step 2. */
static bool announce(const struct bucket *bucket, const char *name, const struct change *change,
                     struct object *object, struct err *err)
{
    int64_t old_generation;
    if (!check_target(bucket, name, change, &old_generation, err))
        return false;
    struct txn *t = db_begin_write(bucket->store->db);
    int64_t newest = record_newest(t, bucket, name), now = timestamp_now();
    snprintf(object->name, sizeof object->name, "%s", name);
    object->update_time_us = MAX(now, MAX(newest, old_generation) + 1);
    object->revision = (struct revision){object->update_time_us, 1};
    object->file.ctime_ns = 0;
    return change_commit(change, t, put_row(t, bucket, object, err), err);
}

/* Step 3, up to the sync. */
static bool put_in_place(const struct bucket *bucket, const struct arrival *arrival,
                         const struct change *change, struct object *object, struct err *err)
{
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
    if (!announce(bucket, name, change, object, err))
        return false;
    int64_t generation = object->revision.generation;
    arrival->has_arrived = put_in_place(bucket, arrival, change, object, err);
    if (arrival->has_arrived &&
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
static bool seal(struct draft *draft, struct file_mark *mark, struct err *err)
{
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    struct stat status;
    clock_gettime(CLOCK_REALTIME, &times[1]);
    if (ftruncate(draft->fd, (off_t)draft->size) != 0 || futimens(draft->fd, times) != 0 ||
        fsync(draft->fd) != 0 || fstat(draft->fd, &status) != 0)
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

bool object_publish(const struct bucket *bucket, const struct object_plan *plan,
                    struct draft *draft, const struct change *change, struct object *object,
                    struct err *err)
{
    struct buckets *store = bucket->store;
    bool is_placeholder = name_is_folder(plan->name);
    object->checksums = digest_so_far(&draft->digest);
    object->attributes = json_deep_copy(plan->attributes);
    if (!checksums_verify(&plan->given, &object->checksums, err) ||
        !(is_placeholder ? check_placeholder(plan->name, draft->size, err)
                         : seal(draft, &object->file, err)))
        return false;

    struct arrival arrival = {store->staging_fd, draft->name, draft->fd};
    struct hold hold = {bucket->id, {plan->name}};
    hold_take(&store->holds, &hold);
    bool ok = arrive(bucket, plan->name, &arrival, change, object, err);
    hold_release(&store->holds, &hold);
    if (arrival.has_arrived && !is_placeholder)
        *draft->name = '\0';
    return ok;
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
    hold_take(&bucket->store->holds, &hold);
    bool ok = edit_held(bucket, name, edit, change, object, err);
    hold_release(&bucket->store->holds, &hold);
    return ok;
}

static bool remove_file(const struct bucket *bucket, const char *name, struct err *err)
{
    int folder = beneath_open_parent(bucket->store->root_fd, bucket_path(bucket, name).text);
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

static bool move_held(const struct bucket *bucket, const char *from,
                      const struct conditions *from_conditions, const char *to,
                      const struct change *change, struct object *object, struct err *err)
{
    struct arrival arrival = {-1, path_name(from), .old_name = from};
    bool ok = object_look_held(bucket, from, object, &arrival.fd, err) &&
              object_require(bucket, from, object, from_conditions, err);
    if (ok && arrival.fd >= 0) {
        arrival.folder = beneath_writable(
            beneath_open_parent(bucket->store->root_fd, bucket_path(bucket, from).text));
        ok = (arrival.folder >= 0 && fsync(arrival.fd) == 0) || /* a job may not have synced it */
             err_system(err, "cannot move \"%s\"", text_shown(slice_of(from)).text);
    }
    ok = ok && arrive(bucket, to, &arrival, change, object, err) &&
         (!was_left_behind(&arrival, object) || remove_file(bucket, from, err));
    if (ok)
        folders_prune(bucket, from);
    if (arrival.folder >= 0)
        close(arrival.folder);
    if (arrival.fd >= 0)
        close(arrival.fd);
    return ok;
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
    struct hold hold = {bucket->id, {from, to}};
    hold_take(&bucket->store->holds, &hold);
    bool ok = move_held(bucket, from, from_conditions, to, change, object, err);
    hold_release(&bucket->store->holds, &hold);
    return ok;
}

/* The audit record comes first, unless the disk is full: then the file goes first, to make room. */
static bool delete_file(const struct bucket *bucket, const char *name, const struct change *change,
                        struct err *err)
{
    bool is_audited = change_commit(change, db_begin_write(bucket->store->db), true, err);
    if ((!is_audited && err->code != ERR_RESOURCE_EXHAUSTED) || !remove_file(bucket, name, err))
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
    struct object object = {0};
    struct hold hold = {bucket->id, {name}};
    hold_take(&bucket->store->holds, &hold);
    bool ok = object_look_held(bucket, name, &object, NULL, err) &&
              object_require(bucket, name, &object, &change->conditions, err) &&
              (name_is_folder(name) ? delete_placeholder : delete_file)(bucket, name, change, err);
    if (ok)
        folders_prune(bucket, name);
    hold_release(&bucket->store->holds, &hold);
    object_fini(&object);
    return ok;
}
