#include "platform/control/metrics/trawl.h"

#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/number.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/bucket/objects.h"
#include "platform/bucket/walk.h"

#define FINGERPRINT_BYTES 64           /* they hold the time of the first event */
#define POINTS_AT_ONCE 20000           /* every other writer waits meanwhile */
#define STORE_SLACK_US (2 * SECOND_US) /* objects are stamped to the second, by another clock */
#define CLOCK_SLACK_US 10000 /* files are stamped from a clock that lags by up to a tick */

struct trawler {
    struct db *db;
    const struct event_source *source;
    struct bucket bucket;
    struct walk walk;
    double deadline;
    size_t file_count, entry_count;
    bool is_cut_short, has_database_failed;
};

struct event_file {
    const char *name; /* below the folder */
    struct object object;
    int fd;
    int64_t size;
    struct slice head; /* its first bytes */

    /* Its row. */
    int64_t position, damage_count;
};

static int64_t fingerprint(const struct event_file *file)
{
    return (int64_t)checksum_of(file->head.data, MIN(file->head.size, (size_t)file->position));
}

static bool end(struct trawler *tr, struct txn *t, bool ok, struct err *err)
{
    ok = db_end(t, ok, err);
    tr->has_database_failed |= !ok;
    return ok;
}

/* A warning that was given before changes no page, and so costs no sync. */
static bool warn(struct trawler *tr, const char *text, struct err *err)
{
    struct txn *t = db_begin_write(tr->db);
    source_warn(t, tr->source, "%s", text);
    return end(tr, t, true, err);
}

/* A failure becomes the job's warning, unless it will pass, and a later look can do better. */
static bool bear(struct trawler *tr, struct err *err)
{
    return !tr->has_database_failed && err->code != ERR_UNAVAILABLE && warn(tr, err->message, err);
}

/* A file is known by its first bytes, since some writers upload the whole of it at each flush. One
 * that has become shorter is taken to be on its way back. */
static bool recall(struct trawler *tr, struct event_file *file, struct err *err)
{
    struct txn *t = db_begin_read(tr->db);
    struct cursor c = sql_query(t,
                                "SELECT position, damage_count, fingerprint FROM event_files "
                                "WHERE workload = ? AND name = ?",
                                sql_int(tr->source->workload), sql_text(file->name));
    if (cursor_next(&c)) {
        file->position = cursor_int(&c, 0);
        file->damage_count = cursor_int(&c, 1);
        if (file->size >= MIN(file->position, FINGERPRINT_BYTES) &&
            fingerprint(file) != cursor_int(&c, 2))
            file->position = file->damage_count = 0;
    }
    return end(tr, t, true, err);
}

/* What a window held, beside its points. */
struct findings {
    struct haul haul;
    bool has_damage, has_large;
};

/* Moves the file's position past what it takes. */
static void gather(struct event_file *file, struct slice window, struct findings *found)
{
    while (found->haul.point_count < POINTS_AT_ONCE && file->damage_count < FILE_MAX_DAMAGES) {
        struct record record = events_next_record(window);
        struct event event;
        if (record.kind == RECORD_UNFINISHED || (int64_t)record.size > file->size - file->position)
            return;
        bool is_event = record.kind == RECORD_WHOLE && events_parse(record.bytes, &event);
        if (is_event && !haul_add(&found->haul, event))
            return;
        bool is_damaged = !is_event && record.kind != RECORD_TOO_LARGE;
        found->has_large |= record.kind == RECORD_TOO_LARGE;
        found->has_damage |= is_damaged;
        file->damage_count += is_damaged;
        file->position += (int64_t)record.size;
        window = slice_from(window, MIN(window.size, record.size));
    }
}

static bool store(struct trawler *tr, const struct event_file *file, const struct findings *found,
                  struct err *err)
{
    const struct event_source *source = tr->source;
    struct slice run = name_folder(slice_of(file->name));
    slice_take_suffix(&run, SLICE("/"));
    struct shown name = text_shown(slice_of(file->name));
    struct txn *t = db_begin_write(tr->db);
    if (!sql_run(t,
                 "REPLACE INTO event_files SELECT workload, ?, ?, ?, ? FROM event_sources "
                 "WHERE workload = ?",
                 sql_text(file->name), sql_int(file->position), sql_int(fingerprint(file)),
                 sql_int(file->damage_count), sql_int(source->workload))) {
        tr->walk.is_over = true; /* the job has been deleted */
        return end(tr, t, true, err);
    }
    if (found->has_damage)
        source_warn(t, source, "%s is damaged, and %s.", name.text,
                    file->damage_count < FILE_MAX_DAMAGES ? "its sound records were read"
                                                          : "too badly to read on");
    if (found->has_large)
        source_warn(t, source, "Events of over %zu MiB are passed over.", EVENT_MAX_BYTES / MIB);
    return end(tr, t, haul_store(t, &found->haul, source, run, err), err);
}

static bool copy_piece(void *end, struct slice piece, struct err *err)
{
    *(char **)end = mempcpy(*(char **)end, piece.data, piece.size);
    return true;
}

/* As pread: a file that is being written again may be short. */
static ssize_t read_at(struct trawler *tr, const struct event_file *file, char *room, size_t size,
                       int64_t offset, struct err *err)
{
    char *end = room;
    if (file->fd < 0)
        return object_read(&tr->bucket, &file->object, -1, (uint64_t)offset,
                           MIN(size, (uint64_t)(file->size - offset)),
                           (struct sink){copy_piece, &end}, err)
                   ? end - room
                   : -1;
    ssize_t got = pread(file->fd, room, size, offset);
    if (got < 0)
        err_format_errno(err, "cannot read %s", text_shown(slice_of(file->name)).text);
    return got;
}

static bool read_window(struct trawler *tr, struct event_file *file, struct err *err)
{
    int64_t from = file->position;
    size_t size = MIN((size_t)(file->size - from), EVENT_MAX_BYTES);
    char *window = mem_new(size, 1);
    struct findings found = {0};
    ssize_t got = read_at(tr, file, window, size, from, err);
    bool ok = got >= 0;
    if (ok)
        gather(file, (struct slice){window, (size_t)got}, &found);
    free(window);
    ok = ok && (file->position == from || store(tr, file, &found, err));
    haul_fini(&found.haul);
    return ok;
}

static bool read_file(struct trawler *tr, struct event_file *file, struct err *err)
{
    char head[FINGERPRINT_BYTES];
    ssize_t got = read_at(tr, file, head, sizeof head, 0, err);
    if (got < 0)
        return false;
    file->head = (struct slice){head, (size_t)got};
    file->size = got < FINGERPRINT_BYTES ? MIN(file->size, got) : file->size;
    bool ok = recall(tr, file, err);
    while (ok && !tr->walk.is_over && file->position < file->size &&
           file->damage_count < FILE_MAX_DAMAGES) {
        int64_t before = file->position;
        ok = read_window(tr, file, err);
        if (file->position == before)
            break;
        if (clock_seconds() > tr->deadline)
            tr->walk.is_over = tr->is_cut_short = true;
    }
    file->head = (struct slice){0};
    return ok;
}

static bool is_event_file(const char *name)
{
    return strstr(path_name(name), "tfevents") &&
           !slice_ends_with(slice_of(name), SLICE(".profile-empty"));
}

static bool stop_at_limit(struct trawler *tr, uint64_t limit, const char *what, struct err *err)
{
    tr->walk.is_over = true;
    return warn(tr,
                path_format("Only the folder's first %s %s are looked at.",
                            number_with_commas(limit).text, what)
                    .text,
                err);
}

static bool visit(void *context, const char *name, struct err *err)
{
    struct trawler *tr = context;
    if (++tr->entry_count > TRAWL_MAX_ENTRIES)
        return stop_at_limit(tr, TRAWL_MAX_ENTRIES, "entries", err);
    if (!is_event_file(name))
        return true;
    struct event_file file = {name + strlen(tr->walk.prefix)};
    bool is_there = object_open(&tr->bucket, name, &file.object, &file.fd, err);
    bool ok = is_there || err->code == ERR_NOT_FOUND;
    int64_t slack_us = tr->bucket.backing ? STORE_SLACK_US : CLOCK_SLACK_US;
    if (is_there && file.object.file.ctime_ns / 1000 >= tr->source->since_us - slack_us) {
        file.size = file.object.file.size;
        ok = ++tr->file_count > TRAWL_MAX_FILES
                 ? stop_at_limit(tr, TRAWL_MAX_FILES, "event files", err)
                 : read_file(tr, &file, err);
    }
    if (file.fd >= 0)
        close(file.fd);
    return ok || bear(tr, err);
}

bool trawl(const struct yard *yard, const struct event_source *source, double deadline,
           bool *is_drained, struct err *err)
{
    struct trawler tr = {yard->site.db, source, .deadline = deadline};
    struct slice bucket, folder;
    bool ok = bucket_uri_parse(source->uri, &bucket, &folder, err) &&
              bucket_find_in_project(yard->site.buckets, &source->project, bucket, &tr.bucket, err);
    if (ok) {
        tr.walk = (struct walk){&tr.bucket, folder.data, .visit = visit, .context = &tr};
        ok = walk_run(&tr.walk, err);
    }
    bucket_fini(&tr.bucket);
    *is_drained = !tr.is_cut_short;
    return ok || bear(&tr, err);
}
