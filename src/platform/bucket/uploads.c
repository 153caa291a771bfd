#include "platform/bucket/uploads.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <unistd.h>

#include "base/mem.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/records.h"
#include "platform/bucket/store.h"

#define FILE_PREFIX "upload-"

struct id_hash {
    char text[2 * SHA256_DIGEST_LENGTH + 1];
};

enum upload_state {
    UPLOAD_UNLOADED, /* only the row and the file know how far it has got */
    UPLOAD_ACTIVE,
    UPLOAD_FINISHED,
    UPLOAD_GONE,
};

struct upload {
    struct buckets *store;
    struct id_hash hash;

    /* Under the store's uploads_lock. */
    struct upload *next;
    unsigned users;
    int64_t last_use_us;

    pthread_mutex_t lock;
    enum upload_state state;
    struct draft draft; /* its file is open only while there are users */
    struct upload_progress saved;
    int64_t total;
};

static struct id_hash hash_of(const char *id)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)id, strlen(id), digest);
    struct id_hash hash;
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hash.text + 2 * i, 3, "%02x", digest[i]);
    return hash;
}

static bool no_such_upload(struct err *err)
{
    return err_set(err, ERR_NOT_FOUND,
                   "there is no such upload: it has expired, failed or been cancelled");
}

bool upload_create(const struct bucket *bucket, const char *name, const json_t *request,
                   int64_t total, struct entropy_text *id, struct err *err)
{
    *id = entropy_text();
    struct txn *t = db_begin_write(bucket->store->db);
    bool ok =
        sql_run(t, "INSERT INTO uploads SELECT ?, id, ?, ?, ?, 0, 0, ? FROM buckets WHERE id = ?",
                sql_text(hash_of(id->text).text), sql_text(name), sql_json(request), sql_int(total),
                sql_int(timestamp_now() + UPLOAD_LIFETIME_US), sql_int(bucket->id)) ||
        err_set(err, ERR_NOT_FOUND, "the bucket \"%s\" has been deleted", bucket->name);
    return db_end(t, ok, err);
}

void upload_terms_fini(struct upload_terms *terms)
{
    bucket_fini(&terms->bucket);
    json_decref(terms->request);
    terms->request = NULL;
}

static bool read_row(const struct upload *u, struct upload_terms *terms,
                     struct upload_progress *saved, struct err *err)
{
    struct txn *t = db_begin_read(u->store->db);
    struct cursor c = sql_query(t,
                                "SELECT bucket, name, request, saved, total, generation "
                                "FROM uploads WHERE id_hash = ? AND expire_time > ?",
                                sql_text(u->hash.text), sql_int(timestamp_now()));
    if (!cursor_next(&c))
        return db_end(t, no_such_upload(err), err);
    terms->bucket = (struct bucket){u->store, cursor_int(&c, 0)};
    snprintf(terms->name, sizeof terms->name, "%s", cursor_text(&c, 1));
    terms->request = cursor_new_json(&c, 2);
    *saved = (struct upload_progress){cursor_int(&c, 3), cursor_int(&c, 4), cursor_int(&c, 5)};
    return db_end(t, bucket_reload(t, &terms->bucket, err), err);
}

static void close_file(struct upload *u)
{
    if (u->draft.fd >= 0)
        close(u->draft.fd);
    u->draft.fd = -1;
}

static bool open_file(struct upload *u, int flags, struct err *err)
{
    if (u->draft.fd < 0)
        u->draft.fd = openat(u->store->staging_fd, u->draft.name, O_RDWR | O_CLOEXEC | flags, 0666);
    return u->draft.fd >= 0 || err_system(err, "cannot open the upload's file");
}

/* Bytes past the saved ones may not have survived, so they are dropped. The row gets a generation
 * before the rename, so the upload has finished only if the file has left too. */
static bool load(struct upload *u, struct upload_progress saved, struct err *err)
{
    u->saved = saved;
    u->total = saved.total;
    if (!open_file(u, saved.size || saved.generation ? 0 : O_CREAT, err)) {
        if (!saved.generation || err->code != ERR_NOT_FOUND)
            return false;
        u->state = UPLOAD_FINISHED;
        return true;
    }
    u->saved.generation = 0;
    u->draft.size = u->draft.size_at_writeback = (uint64_t)saved.size;
    digest_fini(&u->draft.digest);
    digest_init(&u->draft.digest);
    if (!digest_add_file(&u->draft.digest, u->draft.fd, u->draft.size, err))
        return err_wrap(err, "cannot resume the upload");
    u->state = UPLOAD_ACTIVE;
    return true;
}

static struct upload *find_or_add(struct buckets *store, struct id_hash hash)
{
    pthread_mutex_lock(&store->uploads_lock);
    struct upload *u = store->uploads;
    while (u && strcmp(u->hash.text, hash.text) != 0)
        u = u->next;
    if (!u) {
        u = NEW(struct upload);
        *u = (struct upload){store, hash, store->uploads, .draft = {store, .fd = -1}};
        snprintf(u->draft.name, sizeof u->draft.name, FILE_PREFIX "%s", hash.text);
        pthread_mutex_init(&u->lock, NULL);
        store->uploads = u;
    }
    u->users++;
    pthread_mutex_unlock(&store->uploads_lock);
    return u;
}

struct upload *upload_open(struct buckets *store, const char *id, struct upload_terms *terms,
                           struct err *err)
{
    struct upload *u = find_or_add(store, hash_of(id));
    struct upload_progress saved = {0};
    pthread_mutex_lock(&u->lock);
    bool ok = read_row(u, terms, &saved, err) &&
              (u->state == UPLOAD_UNLOADED ? load(u, saved, err)
                                           : u->state != UPLOAD_ACTIVE || open_file(u, 0, err));
    pthread_mutex_unlock(&u->lock);
    if (ok)
        return u;
    upload_close(u);
    return NULL;
}

static void unload_where(struct buckets *store, const struct upload *chosen, int64_t before_us)
{
    for (struct upload **link = &store->uploads, *u; (u = *link);) {
        if (u->users || (u != chosen && u->last_use_us >= before_us)) {
            link = &u->next;
            continue;
        }
        *link = u->next;
        digest_fini(&u->draft.digest);
        pthread_mutex_destroy(&u->lock);
        free(u);
    }
}

void upload_close(struct upload *upload)
{
    if (!upload)
        return;
    struct buckets *store = upload->store;
    pthread_mutex_lock(&store->uploads_lock);
    upload->last_use_us = timestamp_now();
    if (--upload->users == 0) {
        close_file(upload);
        if (upload->state != UPLOAD_ACTIVE || upload->draft.size == 0)
            unload_where(store, upload, 0);
    }
    pthread_mutex_unlock(&store->uploads_lock);
}

void uploads_unload_idle(struct buckets *store, int64_t before_us)
{
    pthread_mutex_lock(&store->uploads_lock);
    unload_where(store, NULL, before_us);
    pthread_mutex_unlock(&store->uploads_lock);
}

/* Takes the upload's lock, whatever the result. */
static bool begin(struct upload *u, struct err *err)
{
    pthread_mutex_lock(&u->lock);
    if (u->state == UPLOAD_UNLOADED)
        return err_set(err, ERR_UNAVAILABLE, "the disk failed the upload; ask how far it has got");
    return u->state != UPLOAD_GONE || no_such_upload(err);
}

static bool end(struct upload *u, bool ok)
{
    pthread_mutex_unlock(&u->lock);
    return ok;
}

static bool set_total(struct upload *u, int64_t total, struct err *err)
{
    if (u->total != UPLOAD_SIZE_UNKNOWN && total != u->total)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the upload's size is given as %" PRId64 ", but was %" PRId64 " before",
                       total, u->total);
    if ((uint64_t)total < u->draft.size)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the upload's size is given as %" PRId64 ", but %" PRIu64 " bytes have come",
                       total, u->draft.size);
    u->total = total;
    return true;
}

bool upload_set_total(struct upload *upload, int64_t total, struct err *err)
{
    return end(upload, begin(upload, err) && set_total(upload, total, err));
}

static bool write_at(struct upload *u, uint64_t offset, struct slice bytes, struct err *err)
{
    uint64_t size = u->draft.size;
    if (offset > size)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the chunk starts at byte %" PRIu64 ", but only %" PRIu64 " have come",
                       offset, size);
    if (u->total != UPLOAD_SIZE_UNKNOWN && offset + bytes.size > (uint64_t)u->total)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "the chunk goes past the upload's size of %" PRId64 " bytes", u->total);
    return size - offset >= bytes.size ||
           draft_add(&u->draft, slice_from(bytes, size - offset), err);
}

bool upload_write(struct upload *upload, uint64_t offset, struct slice bytes, struct err *err)
{
    return end(upload, begin(upload, err) && (upload->state == UPLOAD_FINISHED ||
                                              write_at(upload, offset, bytes, err)));
}

static bool sync_file(struct upload *u, struct err *err)
{
    bool is_new = u->saved.size == 0;
    return draft_sync(&u->draft, err) &&
           (!is_new || beneath_sync_folders(u->store->staging_fd, SLICE(""), 0) ||
            err_system(err, "cannot store the upload"));
}

static bool save(struct upload *u, struct err *err)
{
    int64_t size = (int64_t)u->draft.size;
    if (u->state == UPLOAD_FINISHED || (size == u->saved.size && u->total == u->saved.total))
        return true;
    if (!sync_file(u, err)) {
        u->state = UPLOAD_UNLOADED; /* a sync that has failed proves nothing by succeeding later */
        return false;
    }
    struct txn *t = db_begin_write(u->store->db);
    sql_run(t, "UPDATE uploads SET saved = ?, total = ? WHERE id_hash = ?", sql_int(size),
            sql_int(u->total), sql_text(u->hash.text));
    if (!db_end(t, true, err))
        return false;
    u->saved = (struct upload_progress){size, u->total};
    return true;
}

bool upload_save(struct upload *upload, struct upload_progress *progress, struct err *err)
{
    bool ok = begin(upload, err) && save(upload, err);
    *progress = upload->saved;
    return end(upload, ok);
}

/* The file goes first, in case the disk is full. */
static void cancel(struct upload *u)
{
    unlinkat(u->store->staging_fd, u->draft.name, 0);
    close_file(u);
    u->state = UPLOAD_GONE;
    struct txn *t = db_begin_write(u->store->db);
    sql_run(t, "DELETE FROM uploads WHERE id_hash = ?", sql_text(u->hash.text));
    records_end_optional(t);
}

void upload_cancel(struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);
    cancel(upload);
    pthread_mutex_unlock(&upload->lock);
}

/* Wraps the caller's change, so that the upload's row is updated in the same commit. */
struct finishing {
    struct upload *upload;
    const struct change *change;
    const struct object *object;
};

static bool may_replace(void *context, struct err *err)
{
    const struct change *change = ((struct finishing *)context)->change;
    return !change->may_replace || change->may_replace(change->context, err);
}

static bool commit(void *context, struct txn *t, bool ok, struct err *err)
{
    const struct finishing *f = context;
    sql_run(t, "UPDATE uploads SET saved = ?1, total = ?1, generation = ? WHERE id_hash = ?",
            sql_int((int64_t)f->upload->draft.size), sql_int(f->object->revision.generation),
            sql_text(f->upload->hash.text));
    return change_commit(f->change, t, ok, err);
}

static bool finish(struct upload *u, const struct bucket *bucket, const struct object_plan *plan,
                   const struct change *change, struct object *object, struct err *err)
{
    if (u->state == UPLOAD_FINISHED) {
        struct conditions same = {.generation = {true, u->saved.generation}};
        return object_get(bucket, plan->name, &same, 0, object, NULL, err) ||
               err_wrap(err, "the upload has finished, but its object has changed since");
    }
    struct finishing finishing = {u, change, object};
    struct change wrapped = {change->conditions, may_replace, commit, &finishing};
    if (!object_publish(bucket, plan, &u->draft, &wrapped, object, err)) {
        if (!*u->draft.name)
            u->state = UPLOAD_GONE; /* the file is the object's now, and must not be written */
        else if (err->code == ERR_DATA_LOSS || err->code == ERR_RESOURCE_EXHAUSTED)
            u->state = UPLOAD_UNLOADED;
        else if (err->code != ERR_UNAVAILABLE)
            cancel(u);
        return false;
    }
    if (*u->draft.name) /* a placeholder has no use for it, and a backing has its own copy */
        unlinkat(u->store->staging_fd, u->draft.name, 0);
    u->saved =
        (struct upload_progress){object->file.size, object->file.size, object->revision.generation};
    u->state = UPLOAD_FINISHED;
    return true;
}

bool upload_finish(struct upload *upload, const struct bucket *bucket,
                   const struct object_plan *plan, const struct change *change,
                   struct object *object, struct err *err)
{
    return end(upload, begin(upload, err) && finish(upload, bucket, plan, change, object, err));
}

static bool is_dead(struct buckets *store, const char *hash, int64_t now_us)
{
    struct txn *t = db_begin_read(store->db);
    struct cursor c = sql_query(t, "SELECT 1 FROM uploads WHERE id_hash = ? AND expire_time > ?",
                                sql_text(hash), sql_int(now_us));
    struct err ignored; /* the next round tries again */
    return db_end(t, !cursor_next(&c), &ignored);
}

/* A row is made before its file, so a file without one is never that of a new upload. */
void uploads_expire(struct buckets *store, int64_t now_us)
{
    DIR *folder = beneath_read_folder(store->staging_fd, SLICE(""));
    bool is_folder;
    for (const char *name; folder && (name = beneath_next_entry(folder, &is_folder));) {
        struct slice hash = slice_of(name);
        if (slice_take_prefix(&hash, SLICE(FILE_PREFIX)) && is_dead(store, hash.data, now_us))
            unlinkat(store->staging_fd, name, 0);
    }
    if (folder)
        closedir(folder);
    struct txn *t = db_begin_write(store->db);
    sql_run(t, "DELETE FROM uploads WHERE expire_time <= ?", sql_int(now_us));
    records_end_optional(t);
}
