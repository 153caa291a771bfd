#include "platform/porter/outflow.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "storage/cache/block_file.h"

#define QUIET_US 2000000 /* after which a file counts as finished, if there is no way to ask */
#define MOST_CONFLICTS 5

struct round {
    struct outflow *outflow;
    const struct store *store;
    bool has_ended;
    int root;
    int64_t began_us;
    struct strset present;    /* the URIs of all the files */
    struct inventory changed; /* with the times of their changes */
    bool has_unfinished;
};

static int64_t changed_us(const struct stat *file)
{
    return file->st_ctim.tv_sec * INT64_C(1000000) + file->st_ctim.tv_nsec / 1000;
}

static const char *path_of(const char *uri)
{
    return uri + strlen(URI_SCHEME);
}

static bool note_file(struct round *r, int folder, const char *name, const char *uri,
                      struct err *err)
{
    struct stat file;
    if (fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || err_system(err, "cannot read %s", uri);
    strset_add(&r->present, slice_of(uri));
    return twin_matches(manifest_twin(r->outflow->manifest, uri), &file) ||
           inventory_add(&r->changed, (struct item){uri, .update_time_us = changed_us(&file)}, err);
}

/* `uri` is the folder's, and is as it was afterwards. */
static bool walk(struct round *r, struct buf *uri, struct err *err)
{
    DIR *folder = beneath_read_folder(r->root, slice_of(path_of(buf_string(uri))));
    if (!folder) {
        r->has_unfinished = true; /* it has been moved, perhaps to where we have looked already */
        return beneath_was_absent() || err_system(err, "cannot read %s", buf_string(uri));
    }
    size_t size = uri->size;
    bool ok = true, is_folder;
    for (const char *name; ok && (name = beneath_next_entry(folder, &is_folder));
         uri->size = size) {
        buf_printf(uri, "%s%s", name, is_folder ? "/" : "");
        ok = buf_check(uri, "a path under /gcs", err) &&
             (is_folder ? walk(r, uri, err)
                        : note_file(r, dirfd(folder), name, buf_string(uri), err));
    }
    ok = ok && (!errno || err_system(err, "cannot read %s", buf_string(uri)));
    closedir(folder);
    return ok;
}

static bool only_grows(const char *uri)
{
    return strstr(path_name(uri), "tfevents") || slice_ends_with(slice_of(uri), SLICE(".log"));
}

/* The kernel refuses a read lease on a file that any process has open for writing. */
static bool is_finished(const struct round *r, int fd, const struct stat *file)
{
    if (changed_us(file) >= r->began_us)
        return false; /* the walk may have missed what came before it */
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
    return errno != EAGAIN && changed_us(file) < r->began_us - QUIET_US;
}

static bool upload(const struct round *r, int fd, const char *uri, struct version *version,
                   struct err *err)
{
    for (int conflicts = 0;; conflicts++) {
        lseek(fd, 0, SEEK_SET);
        if (store_upload(r->store, (struct channel){fd, uri}, uri, version, err))
            return true;
        if (err->code ==
            ERR_RESOURCE_EXHAUSTED) /* someone may make room, and ours is the only copy */
            err->code = ERR_UNAVAILABLE;
        if (err->code != ERR_ABORTED || conflicts == MOST_CONFLICTS)
            return false;
        struct item theirs = {0};
        if (!store_get(r->store, uri, 0, &theirs, err) && err->code != ERR_NOT_FOUND)
            return false;
        if (!*version->text && *theirs.version.text && r->outflow->unseen_count++ == 0)
            r->outflow->first_unseen = path_format("%s", uri);
        *version = theirs.version;
    }
}

/* An upload fails if its file changes, and this one may never stop. */
static bool upload_snapshot(const struct round *r, int fd, const struct stat *file, const char *uri,
                            struct version *version, struct err *err)
{
    struct path path = path_format("%s.snapshot", r->outflow->errand->stem);
    int copy = open(path.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (copy < 0)
        return err_system(err, "cannot make %s", path.text);
    unlink(path.text);
    bool ok =
        block_file_copy(fd, (uint64_t)file->st_size, (struct channel){copy, path.text}, err) &&
        upload(r, copy, uri, version, err);
    close(copy);
    return ok;
}

static bool send_open_file(struct round *r, int fd, const struct stat *file, const char *uri,
                           struct err *err)
{
    struct twin *twin = manifest_twin(r->outflow->manifest, uri);
    struct twin sent = twin_of(twin->version, file);
    bool may_grow = !r->has_ended && only_grows(uri);
    if (!r->has_ended && !may_grow && !is_finished(r, fd, file)) {
        r->has_unfinished = true;
        return true;
    }
    if (may_grow ? upload_snapshot(r, fd, file, uri, &sent.version, err)
                 : upload(r, fd, uri, &sent.version, err)) {
        *twin = sent;
        r->outflow->sent_files++;
        r->outflow->sent_bytes += (uint64_t)file->st_size;
        return true;
    }
    struct stat now;
    bool is_being_written = !r->has_ended && fstat(fd, &now) == 0 && !twin_matches(&sent, &now);
    r->has_unfinished |= is_being_written;
    return is_being_written;
}

static bool send_file(struct round *r, const char *uri, struct err *err)
{
    if (!errand_covers(r->outflow->errand, uri) || !strchr(path_of(uri), '/'))
        return err_set(err, ERR_NOT_FOUND, "/gcs/%s is in no bucket of the project's",
                       path_of(uri));
    struct stat file;
    int fd = beneath_open_file(r->root, path_of(uri), &file);
    if (fd < 0) {
        r->has_unfinished = true;
        return beneath_was_absent() || err_system(err, "cannot read %s", uri);
    }
    bool ok = send_open_file(r, fd, &file, uri, err);
    close(fd);
    return ok;
}

static bool is_within(const char *uri, const char *folder)
{
    return slice_starts_with(slice_of(uri), slice_of(folder)) && uri[strlen(folder)] == '/';
}

/* Removes the objects whose files have gone: all, or those that are in the way of `needed`. */
static bool remove_gone(struct round *r, const char *needed, size_t *count, struct err *err)
{
    struct manifest *m = r->outflow->manifest;
    for (uint32_t i = 0; i < m->uris.count; i++) {
        const char *uri = m->uris.items[i].data;
        if (!*m->twins[i].version.text ||
            strset_find(&r->present, m->uris.items[i]) != STRSET_NONE ||
            (needed && !is_within(uri, needed) && !is_within(needed, uri)))
            continue;
        if (!store_remove(r->store, &(struct item){uri, .version = m->twins[i].version}, err))
            return err_wrap(err, "cannot remove %s", uri);
        m->twins[i] = (struct twin){0};
        ++*count;
    }
    return true;
}

/* Whether the failure is that one file's alone. */
static bool is_particular(const struct err *err)
{
    return err->code != ERR_UNAVAILABLE && err->code != ERR_UNAUTHENTICATED &&
           err->code != ERR_DEADLINE_EXCEEDED;
}

/* A file may have taken a folder's place, or the reverse. */
static bool send_or_make_way(struct round *r, const char *uri, struct err *err)
{
    size_t removed = 0;
    return send_file(r, uri, err) || (is_particular(err) && remove_gone(r, uri, &removed, err) &&
                                      removed && send_file(r, uri, err));
}

static int earliest_first(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    return (a->update_time_us > b->update_time_us) - (a->update_time_us < b->update_time_us);
}

static bool send_changed(struct round *r, struct err *err)
{
    if (r->changed.count)
        qsort(r->changed.items, r->changed.count, sizeof *r->changed.items, earliest_first);
    size_t failures = 0;
    for (size_t i = 0; i < r->changed.count; i++) {
        struct err why;
        if (send_or_make_way(r, r->changed.items[i].name, &why))
            continue;
        if (failures++ == 0 || !is_particular(&why))
            *err = why;
        if (!is_particular(&why))
            return false;
    }
    if (failures > 1)
        err_append(err, " (and %zu more)", failures - 1);
    return failures == 0;
}

bool outflow_sync(struct outflow *o, bool has_ended, struct err *err)
{
    const char *folder = o->errand->plan.folder;
    struct round r = {o, &o->errand->store, has_ended,
                      open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), timestamp_now()};
    if (r.root < 0)
        return err_system(err, "cannot open %s", folder);
    struct buf uri = BUF_WITH_LIMIT(PATH_MAX);
    buf_add(&uri, SLICE(URI_SCHEME));
    bool ok = walk(&r, &uri, err) && send_changed(&r, err) &&
              (r.has_unfinished || remove_gone(&r, NULL, &(size_t){0}, err));
    buf_fini(&uri);
    strset_fini(&r.present);
    inventory_fini(&r.changed);
    close(r.root);
    return ok;
}
