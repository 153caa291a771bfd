#include "platform/bucket/records.h"

#include "base/log.h"

enum { GENERATION, INODE, SIZE, MTIME, CTIME, METAGENERATION, UPDATED, CRC32C, MD5, ATTRIBUTES };

static void read_row(struct cursor *c, struct object *object)
{
    object->revision = (struct revision){cursor_int(c, GENERATION), cursor_int(c, METAGENERATION)};
    object->update_time_us = cursor_int(c, UPDATED);
    object->is_news = cursor_int(c, CTIME) != object->file.ctime_ns;

    struct checksums *sums = &object->checksums;
    struct slice md5 = cursor_bytes(c, MD5);
    sums->has_crc32c = cursor_int(c, CRC32C) >= 0;
    sums->crc32c = (uint32_t)cursor_int(c, CRC32C);
    sums->has_md5 = md5.size == MD5_BYTES;
    if (sums->has_md5)
        memcpy(sums->md5, md5.data, MD5_BYTES);
}

/* A file whose size and modification time are as they were keeps its attributes, so that they
 * outlive a chmod, or a copy of the buckets to another disk. The rest needs the very same file. */
void record_recall(struct txn *t, const struct bucket *bucket, struct object *object)
{
    const struct file_mark *file = &object->file;
    struct cursor c = sql_query(t,
                                "SELECT generation, inode, size, mtime_ns, ctime_ns, "
                                "metageneration, update_time, ifnull(crc32c, -1), md5, attributes "
                                "FROM objects WHERE bucket = ? AND name = ? ORDER BY 1 DESC",
                                sql_int(bucket->id), sql_slice(slice_of(object->name)));
    while (cursor_next(&c)) {
        object->newest_on_record = MAX(object->newest_on_record, cursor_int(&c, GENERATION));
        if (cursor_int(&c, SIZE) != file->size || cursor_int(&c, MTIME) != file->mtime_ns)
            continue;
        json_decref(object->attributes);
        object->attributes = cursor_new_json(&c, ATTRIBUTES);
        if (cursor_int(&c, INODE) == file->inode &&
            (cursor_int(&c, CTIME) == file->ctime_ns || cursor_int(&c, CTIME) == 0)) {
            read_row(&c, object);
            return;
        }
    }
    if (name_is_folder(object->name) && !bucket_is_hosted(bucket))
        return;
    object->update_time_us = MAX(file->ctime_ns / 1000, object->newest_on_record + 1);
    object->revision = (struct revision){object->update_time_us, 1};
    object->is_news = true;
}

int64_t record_newest(struct txn *t, const struct bucket *bucket, const char *name)
{
    struct cursor c =
        sql_query(t, "SELECT max(generation) FROM objects WHERE bucket = ? AND name = ?",
                  sql_int(bucket->id), sql_text(name));
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static struct sql_value crc32c_value(const struct checksums *sums)
{
    return sums->has_crc32c ? sql_int(sums->crc32c) : sql_text(NULL);
}

static struct sql_value md5_value(const struct checksums *sums)
{
    return sums->has_md5 ? sql_blob((struct slice){(const char *)sums->md5, MD5_BYTES})
                         : sql_text(NULL);
}

bool record_put(struct txn *t, const struct bucket *bucket, const struct object *object)
{
    const struct file_mark *file = &object->file;
    return sql_run(t,
                   "REPLACE INTO objects SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM buckets "
                   "WHERE id = ?",
                   sql_text(object->name), sql_int(object->revision.generation),
                   sql_int(file->inode), sql_int(file->size), sql_int(file->mtime_ns),
                   sql_int(file->ctime_ns), sql_int(object->revision.metageneration),
                   sql_int(object->update_time_us), crc32c_value(&object->checksums),
                   md5_value(&object->checksums), sql_json(object->attributes),
                   sql_int(bucket->id)) > 0;
}

void record_forget(struct txn *t, const struct bucket *bucket, const char *name, int64_t first,
                   int64_t last)
{
    sql_run(t, "DELETE FROM objects WHERE bucket = ? AND name = ? AND generation BETWEEN ? AND ?",
            sql_int(bucket->id), sql_text(name), sql_int(first), sql_int(last));
}

void record_remember(struct txn *t, const struct bucket *bucket, const struct object *object)
{
    const struct file_mark *file = &object->file;
    if (sql_run(t,
                "UPDATE objects SET ctime_ns = ?1, crc32c = ifnull(?, crc32c), "
                "md5 = ifnull(?, md5) WHERE bucket = ? AND name = ? AND generation = ? AND "
                "inode = ? AND size = ? AND mtime_ns = ? AND ctime_ns IN (0, ?1)",
                sql_int(file->ctime_ns), crc32c_value(&object->checksums),
                md5_value(&object->checksums), sql_int(bucket->id), sql_text(object->name),
                sql_int(object->revision.generation), sql_int(file->inode), sql_int(file->size),
                sql_int(file->mtime_ns)))
        return;
    /* Every writer adds a newer generation before it touches the file. */
    if (record_newest(t, bucket, object->name) == object->newest_on_record) {
        record_forget(t, bucket, object->name, 0, INT64_MAX);
        record_put(t, bucket, object);
    }
}

void records_end_optional(struct txn *t)
{
    struct err err;
    if (!db_end(t, true, &err) && err.code != ERR_RESOURCE_EXHAUSTED)
        log_warning("cannot update what is remembered about objects: %s", err.message);
}
