#include "platform/bucket/activity.h"

#include <stdio.h>

#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/store.h"
#include "platform/bucket/walk.h"

#define GLANCE_NAMES 32

struct search {
    struct walk walk;
    int64_t time_us;
    size_t seen;
};

/* The time of its last change, since a copy may keep the original's time of writing. */
static int64_t change_time(int root, const char *path)
{
    struct stat status;
    return beneath_stat(root, path, &status)
               ? status.st_ctim.tv_sec * SECOND_US + status.st_ctim.tv_nsec / 1000
               : 0;
}

static bool is_newer(const struct search *s, const char *name)
{
    return change_time(bucket_root(s->walk.bucket), bucket_path(s->walk.bucket, name).text) >
           s->time_us;
}

static bool visit(void *context, const char *name, struct err *err)
{
    struct search *s = context;
    s->walk.is_over =
        ++s->seen > ACTIVITY_MOST_NAMES || (!name_is_folder(name) && is_newer(s, name));
    return true;
}

/* Among the object of that name, and the first `most` in the folder of that name. */
static int64_t last_recorded_change(const struct bucket *bucket, struct slice name, int most)
{
    slice_take_suffix(&name, SLICE("/"));
    struct txn *t = db_begin_read(bucket->store->db);
    struct cursor c = sql_query(
        t,
        "WITH own AS NOT MATERIALIZED (SELECT name, generation FROM objects WHERE bucket = "
        "(SELECT id FROM buckets WHERE name = ?1)) SELECT max(generation) FROM "
        "(SELECT generation FROM own WHERE name = ?2 UNION ALL "
        "SELECT generation FROM own WHERE name >= ?3 AND name < ?4 LIMIT ?5)",
        sql_text(bucket->name), sql_slice(name),
        sql_text(path_format("%.*s%s", (int)name.size, name.data, name.size ? "/" : "").text),
        sql_text(path_format("%.*s%s", (int)name.size, name.data, name.size ? "0" : "\xff").text),
        sql_int(most));
    int64_t last_us = cursor_next(&c) ? cursor_int(&c, 0) : 0;
    struct err ignored;
    return db_end(t, true, &ignored) ? last_us : 0;
}

static struct bucket bucket_named(struct buckets *buckets, const struct project *project,
                                  struct slice name)
{
    struct bucket bucket = {.store = buckets, .project = *project};
    snprintf(bucket.name, sizeof bucket.name, "%.*s", (int)name.size, name.data);
    struct backing *backing = backings_find(&buckets->backings, name);
    bucket.backing = backing && strcmp(backing->project, project->id) == 0 ? backing : NULL;
    return bucket;
}

bool activity_since(struct buckets *buckets, const struct project *project, const char *folder_uri,
                    int64_t time_us)
{
    struct err ignored;
    struct slice name, prefix;
    if (!bucket_uri_parse(folder_uri, &name, &prefix, &ignored))
        return false;
    struct bucket bucket = bucket_named(buckets, project, name);
    if (bucket.backing) /* jobs write to a folder directly */
        return !bucket_is_hosted(&bucket) ||
               last_recorded_change(&bucket, prefix, ACTIVITY_MOST_NAMES) > time_us;
    struct search s = {{&bucket, prefix.data, .visit = visit, .context = &s}, time_us};
    return !walk_run(&s.walk, &ignored) || s.walk.is_over;
}

int64_t activity_last_change(struct buckets *buckets, const struct project *project,
                             const char *uri)
{
    struct err ignored;
    struct slice plain = {uri, strcspn(uri, "*?[")}, name, object;
    struct path fixed =
        path_format("%.*s", (int)(uri[plain.size] ? name_folder(plain) : plain).size, uri);
    if (!bucket_uri_parse(fixed.text, &name, &object, &ignored))
        return 0;
    struct bucket bucket = bucket_named(buckets, project, name);
    if (bucket.backing)
        return last_recorded_change(&bucket, object, GLANCE_NAMES);
    struct path whole = bucket_path(&bucket, object.data);
    struct slice path = slice_of(whole.text);
    slice_take_suffix(&path, SLICE("/"));
    whole.text[path.size] = '\0';

    int64_t last_us = change_time(bucket_root(&bucket), whole.text);
    DIR *folder = last_us ? beneath_read_folder(bucket_root(&bucket), path) : NULL;
    bool is_folder;
    const char *entry;
    for (int i = 0; folder && i < GLANCE_NAMES && (entry = beneath_next_entry(folder, &is_folder));
         i++) {
        int64_t time_us = change_time(dirfd(folder), entry);
        last_us = MAX(last_us, time_us);
    }
    if (folder)
        closedir(folder);
    return last_us;
}
