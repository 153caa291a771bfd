#include "platform/control/pool/data.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/walk.h"
#include "platform/control/chores.h"
#include "platform/control/pool/options.h"

#define PERIOD_US (60 * SECOND_US)
#define CHUNK_BYTES ((int64_t)(8 * MIB))
#define PAGE_BYTES 4096
#define MOST_FILES 1000000 /* under one prefix */

struct pass {
    const atomic_bool *is_stopping;
    int null_fd;
    int64_t room_bytes;

    /* Of the prefix in hand. */
    struct walk walk;
    int64_t files, bytes, cached_bytes;
};

/* Sending a file to /dev/null brings it into memory and marks it as used, and copies nothing. */
static int64_t touch(const struct pass *pass, int fd, int64_t size)
{
    off_t offset = 0;
    while (offset < size && !*pass->is_stopping &&
           sendfile(pass->null_fd, fd, &offset, (size_t)MIN(size - offset, CHUNK_BYTES)) > 0)
        continue;
    return offset;
}

static bool visit(void *context, const char *name, struct err *err)
{
    struct pass *pass = context;
    const struct bucket *bucket = pass->walk.bucket;
    struct stat status;
    pass->walk.is_over = *pass->is_stopping;
    int fd = name_is_folder(name)
                 ? -1
                 : beneath_open_file(bucket_root(bucket), bucket_path(bucket, name).text, &status);
    if (fd < 0)
        return true; /* or a job has just removed it */
    int64_t cached = touch(pass, fd, MIN(status.st_size, pass->room_bytes));
    close(fd);
    pass->bytes += status.st_size;
    pass->cached_bytes += cached;
    pass->room_bytes = MAX(pass->room_bytes - DIV_CEIL(cached, PAGE_BYTES) * PAGE_BYTES, 0);
    return ++pass->files < MOST_FILES ||
           err_set(err, ERR_RESOURCE_EXHAUSTED, "only its first %d files are looked at",
                   MOST_FILES);
}

static json_t *warm_prefix(const struct yard *yard, const struct project *project,
                           struct pass *pass, const char *uri)
{
    struct slice bucket_name, prefix;
    struct bucket bucket = {0};
    struct err err;
    pass->files = pass->bytes = pass->cached_bytes = 0;
    bool ok =
        bucket_uri_parse(uri, &bucket_name, &prefix, &err) &&
        bucket_find_in_project(yard->site.buckets, project, bucket_name, &bucket, &err) &&
        (!bucket_is_hosted(&bucket) ||
         err_set(&err, ERR_FAILED_PRECONDITION,
                 "it is kept in %s, so jobs get it from the node cache", bucket.backing->place));
    if (ok) {
        struct path start = path_format("%.*s", (int)prefix.size, prefix.data);
        pass->walk = (struct walk){&bucket, start.text, .visit = visit, .context = pass};
        ok = walk_run(&pass->walk, &err) &&
             (pass->files || err_set(&err, ERR_NOT_FOUND, "no object's name starts with that"));
    }
    bucket_fini(&bucket);
    return json_pack("{ss sI sI sI so*}", "uri", uri, "files", (json_int_t)pass->files, "bytes",
                     (json_int_t)pass->bytes, "cachedBytes", (json_int_t)pass->cached_bytes,
                     "problem", ok ? NULL : json_of_slice(slice_of(err.message)));
}

/* The pools that name data have equal parts of what the site gives. */
static int64_t measure_share(const struct yard *yard, struct txn *t)
{
    struct cursor c = sql_query(t, "SELECT count(*) FROM pools WHERE is_up AND has_data");
    int64_t sharers = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    return yard->policy.machine.memory_bytes * (int64_t)yard->policy.pool_data_percent / 100 /
           MAX(sharers, 1);
}

static json_t *warm_all(const struct yard *yard, const struct pool_record *p, struct pass *pass)
{
    json_t *prefixes = json_array();
    json_t *report =
        json_pack("{sI so}", "limitBytes", (json_int_t)pass->room_bytes, "prefixes", prefixes);
    const json_t *uris = pool_options_of(p->options).data;
    for (size_t i = 0; i < json_array_size(uris); i++)
        json_array_append_new(prefixes, warm_prefix(yard, &p->project, pass,
                                                    json_string_value(json_array_get(uris, i))));
    json_object_set_new(report, "time", json_string(timestamp_format(timestamp_now()).text));
    return report;
}

/* What it found counts only if the pool still wants the same. */
static bool store(const struct yard *yard, const struct pool_record *p, const json_t *report,
                  struct err *err)
{
    struct txn *t = db_begin_write(yard->site.db);
    sql_run(
        t, "UPDATE pools SET data = ?, data_due_time = ? WHERE id = ? AND options = ? AND boot = ?",
        sql_json(report), sql_int(timestamp_now() + PERIOD_US), sql_int(p->id),
        sql_json(p->options), sql_int(p->boot));
    return db_end(t, true, err);
}

static bool run_pass(const struct yard *yard, const char *pool, const atomic_bool *is_stopping,
                     struct err *err)
{
    struct pool_record p;
    struct txn *t = db_begin_read(yard->site.db);
    bool exists = pool_record_load(t, pool, &p, err);
    struct pass pass = {is_stopping, open("/dev/null", O_WRONLY | O_CLOEXEC),
                        measure_share(yard, t)};
    bool ok =
        db_end(t, true, err) && (pass.null_fd >= 0 || err_system(err, "cannot open /dev/null"));
    if (ok && exists) {
        json_t *report = warm_all(yard, &p, &pass);
        ok = *is_stopping || store(yard, &p, report, err);
        json_decref(report);
    }
    if (pass.null_fd >= 0)
        close(pass.null_fd);
    pool_record_fini(&p);
    return ok;
}

void pool_data_forget(struct txn *t, const struct pool_record *p)
{
    sql_run(t, "UPDATE pools SET data = NULL, data_due_time = 0, has_data = ? WHERE id = ?",
            sql_int(json_array_size(pool_options_of(p->options).data) > 0), sql_int(p->id));
}

/* One at a time, which leaves the other chores' threads free, and spares the disk. */
int64_t pool_data_step(const struct yard *yard, struct txn *t)
{
    struct cursor c = sql_query(t, "SELECT name, data_due_time FROM pools "
                                   "WHERE is_up AND has_data ORDER BY data_due_time, id LIMIT 1");
    if (!cursor_next(&c))
        return INT64_MAX;
    if (cursor_int(&c, 1) > timestamp_now())
        return cursor_int(&c, 1);
    chores_start(yard->chores, run_pass, cursor_text(&c, 0));
    return timestamp_now() + PERIOD_US; /* and its end is news */
}

json_t *pool_data_describe(struct txn *t, const struct pool_record *p)
{
    struct cursor c = sql_query(t, "SELECT data FROM pools WHERE id = ?", sql_int(p->id));
    return cursor_next(&c) ? cursor_new_json(&c, 0) : NULL;
}
