#include "platform/bucket/objects.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/records.h"
#include "platform/bucket/store.h"

#define MD5_LIMIT (256 * MIB) /* past this a job's file has CRC-32C alone, as composites do */
/* File times move in ticks of up to 10 ms, so a second write within one may leave no trace. */
#define SETTLING_US 20000

static int64_t nanoseconds(struct timespec time)
{
    /* A job can set any time, so this may wrap. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

struct file_mark file_mark_of(const struct stat *status)
{
    return (struct file_mark){(int64_t)status->st_ino, status->st_size,
                              nanoseconds(status->st_mtim), nanoseconds(status->st_ctim)};
}

void object_fini(struct object *object)
{
    json_decref(object->attributes);
    *object = (struct object){0};
}

static void close_contents(int *fd)
{
    if (fd && *fd >= 0)
        close(*fd);
    if (fd)
        *fd = -1;
}

/* Fills in the object's mark, or returns false with errno set. */
static bool find_file(const struct bucket *bucket, struct object *object, int *fd)
{
    int root = bucket_root(bucket);
    struct path path = bucket_path(bucket, object->name);
    struct stat status;
    if (name_is_folder(object->name))
        return beneath_stat(root, path.text, &status);
    if (fd ? (*fd = beneath_open_file(root, path.text, &status)) < 0
           : !beneath_stat(root, path.text, &status))
        return false;
    object->file = file_mark_of(&status);
    errno = ENOENT;
    return S_ISREG(status.st_mode);
}

bool object_look_held(const struct bucket *bucket, const char *name, struct object *object, int *fd,
                      struct err *err)
{
    if (fd)
        *fd = -1;
    if (!object_name_is_valid(slice_of(name)))
        return true;
    snprintf(object->name, sizeof object->name, "%s", name);
    if (!find_file(bucket, object, fd))
        return beneath_was_absent() ||
               err_system(err, "cannot read \"%s\"", text_shown(slice_of(name)).text);
    struct txn *t = db_begin_read(bucket->store->db);
    record_recall(t, bucket, object);
    if (db_end(t, true, err))
        return true;
    close_contents(fd);
    return false;
}

/* A file without a row may only have been replaced since we saw it, so we look again in turn. */
bool object_look(const struct bucket *bucket, const char *name, struct object *object, int *fd,
                 struct err *err)
{
    if (!object_look_held(bucket, name, object, fd, err))
        return false;
    if (!object->is_news)
        return true;
    object_fini(object);
    close_contents(fd);

    struct hold hold = {bucket->id, {name}};
    hold_take(&bucket->store->holds, &hold);
    bool ok = object_look_held(bucket, name, object, fd, err);
    hold_release(&bucket->store->holds, &hold);
    return ok;
}

bool object_require(const struct bucket *bucket, const char *name, const struct object *object,
                    const struct conditions *conditions, struct err *err)
{
    if (object->revision.generation)
        return conditions_check(conditions, object->revision, name, err);
    if (object_check_name(slice_of(name), err)) /* otherwise that says why there is none */
        err_format(err, ERR_NOT_FOUND, "No such object: %s/%s", bucket->name,
                   text_shown(slice_of(name)).text);
    err->code = ERR_NOT_FOUND;
    return false;
}

/* Replacing an object changes the old file's ctime but not its bytes, so that is not compared. */
bool object_check_unchanged(const struct object *object, int fd, struct err *err)
{
    struct stat status;
    if (fd < 0)
        return true;
    if (fstat(fd, &status) != 0)
        return err_system(err, "cannot read the object");
    struct file_mark now = file_mark_of(&status);
    return (now.inode == object->file.inode && now.size == object->file.size &&
            now.mtime_ns == object->file.mtime_ns) ||
           err_set(err, ERR_UNAVAILABLE, "\"%s\" changed while it was being read",
                   text_shown(slice_of(object->name)).text);
}

void file_mark_settle(const struct file_mark *mark)
{
    int64_t age_us = timestamp_now() - mark->ctime_ns / 1000;
    if (age_us >= 0 && age_us < SETTLING_US)
        usleep((useconds_t)(SETTLING_US - age_us));
}

void object_hash(const struct bucket *bucket, struct object *object)
{
    file_mark_settle(&object->file);
    struct stat status;
    int fd =
        beneath_open_file(bucket_root(bucket), bucket_path(bucket, object->name).text, &status);
    if (fd < 0)
        return;
    struct digest digest = {0};
    if ((uint64_t)object->file.size <= MD5_LIMIT)
        digest_init(&digest);
    struct err ignored; /* the object is served without checksums */
    if (object_check_unchanged(object, fd, &ignored) &&
        digest_add_file(&digest, fd, (uint64_t)object->file.size, &ignored) &&
        object_check_unchanged(object, fd, &ignored)) {
        object->checksums = digest_so_far(&digest);
        object->is_news = true;
    }
    digest_fini(&digest);
    close(fd);
}

void objects_remember(const struct bucket *bucket, const struct object *objects, size_t count)
{
    struct txn *t = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!objects[i].is_news)
            continue;
        t = t ? t : db_begin_write(bucket->store->db);
        record_remember(t, bucket, &objects[i]);
    }
    if (t)
        records_end_optional(t);
}

bool object_get(const struct bucket *bucket, const char *name, const struct conditions *conditions,
                uint64_t hash_limit, struct object *object, int *fd, struct err *err)
{
    if (!object_look(bucket, name, object, fd, err))
        return false;
    bool ok = object_require(bucket, name, object, conditions, err);
    if (!ok)
        close_contents(fd);
    else if (!object->checksums.has_crc32c && (uint64_t)object->file.size <= hash_limit)
        object_hash(bucket, object);
    objects_remember(bucket, object, 1);
    return ok;
}
