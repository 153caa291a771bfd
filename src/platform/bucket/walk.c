#include "platform/bucket/walk.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/hosted.h"
#include "platform/bucket/store.h"

#define BATCH_NAMES ((size_t)2048) /* more than a page, so that most need one reading */
#define HOSTED_PAGE_NAMES 1000
#define PAST_ALL "\xff" /* greater than any byte of UTF-8 */

/* The least of a folder's wanted names. */
struct batch {
    char **names;
    size_t count, capacity;
    bool has_more; /* then every name left out is greater than names[BATCH_NAMES - 1] */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void keep_least(struct batch *batch, size_t count)
{
    if (count && batch->count > 1)
        qsort(batch->names, batch->count, sizeof *batch->names, compare_names);
    batch->has_more |= batch->count > count;
    while (batch->count > count)
        free(batch->names[--batch->count]);
}

static void batch_offer(struct batch *batch, const char *name)
{
    if (batch->has_more && strcmp(name, batch->names[BATCH_NAMES - 1]) > 0)
        return;
    if (batch->count == batch->capacity) {
        batch->capacity = MAX(2 * batch->capacity, 16);
        batch->names = mem_resize(batch->names, batch->count, batch->capacity, sizeof(char *));
    }
    batch->names[batch->count++] = mem_copy_string(name);
    if (batch->count == 2 * BATCH_NAMES)
        keep_least(batch, BATCH_NAMES);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_folder_or_top(const char *name)
{
    return !*name || name_is_folder(name);
}

/* Whether the name, or something in the folder of that name, may be wanted. */
static bool is_in_range(const struct walk *w, const char *name)
{
    if (w->end && strcmp(name, w->end) >= 0)
        return false;
    return strcmp(name, w->from) >= 0 || (is_folder_or_top(name) && starts_with(w->from, name) &&
                                          w->from[strlen(name)] != PAST_ALL[0]);
}

/* Only names greater than `after` are taken. */
static bool read_batch(const struct walk *w, const char *folder, const char *after,
                       struct batch *batch, struct err *err)
{
    struct path path = bucket_path(w->bucket, folder);
    DIR *stream = beneath_read_folder(bucket_root(w->bucket), slice_of(path.text));
    if (!stream)
        return beneath_was_absent() ||
               err_system(err, "cannot list \"%s\"", text_shown(slice_of(folder)).text);

    char name[OBJECT_NAME_MAX + NAME_MAX + 2], *leaf = stpcpy(name, folder);
    bool is_folder;
    for (const char *entry; (entry = beneath_next_entry(stream, &is_folder));) {
        if (w->bucket->backing && starts_with(entry, BACKING_ARRIVAL_PREFIX))
            continue;
        char *end = stpcpy(stpcpy(leaf, entry), is_folder ? "/" : "");
        if (starts_with(name, w->prefix) && is_in_range(w, name) && strcmp(name, after) > 0 &&
            object_name_is_valid(slice_between(name, end)))
            batch_offer(batch, name);
    }
    bool ok = errno == 0 || beneath_was_absent() ||
              err_system(err, "cannot list \"%s\"", text_shown(slice_of(folder)).text);
    closedir(stream);
    keep_least(batch, BATCH_NAMES);
    return ok;
}

static bool walk_name(struct walk *w, const char *name, struct err *err);

static bool walk_folder(struct walk *w, const char *folder, struct err *err)
{
    char *after = mem_copy_string("");
    bool ok = true;
    for (bool has_more = true; ok && has_more && !w->is_over;) {
        struct batch batch = {0};
        ok = read_batch(w, folder, after, &batch, err);
        for (size_t i = 0; ok && i < batch.count && !w->is_over; i++)
            ok = walk_name(w, batch.names[i], err);
        has_more = batch.has_more && is_in_range(w, folder);
        if (has_more) {
            free(after);
            after = batch.names[--batch.count];
        }
        keep_least(&batch, 0);
        free(batch.names);
    }
    free(after);
    return ok;
}

static bool walk_name(struct walk *w, const char *name, struct err *err)
{
    if (*name && strcmp(name, w->from) >= 0 && starts_with(name, w->prefix) &&
        is_in_range(w, name) && !w->visit(w->context, name, err))
        return false;
    return w->is_over || !is_folder_or_top(name) || !is_in_range(w, name) ||
           walk_folder(w, name, err);
}

static bool walk_files(struct walk *w, struct err *err)
{
    struct slice start = name_folder(slice_of(w->prefix));
    if (start.size && !object_name_is_valid(start))
        return true;
    return walk_name(w, path_format("%.*s", (int)start.size, start.data).text, err);
}

static bool walk_hosted(struct walk *w, struct err *err)
{
    struct store_page page = {.most = HOSTED_PAGE_NAMES};
    bool ok;
    do {
        struct inventory listed = {0};
        ok = hosted_list(w->bucket, w->prefix, LIST_DEEP, &page, &listed, err);
        for (size_t i = 0; ok && i < listed.count && !w->is_over; i++)
            ok = !object_name_is_valid(slice_of(listed.items[i].name)) ||
                 w->visit(w->context, listed.items[i].name, err);
        inventory_fini(&listed);
    } while (ok && *page.token && !w->is_over);
    return ok;
}

bool walk_run(struct walk *walk, struct err *err)
{
    const struct bucket *bucket = walk->bucket;
    return backing_enter(bucket->backing, err) &&
           backing_leave(bucket->backing,
                         (bucket_is_hosted(bucket) ? walk_hosted : walk_files)(walk, err));
}

void walk_skip(struct walk *walk, struct slice prefix)
{
    snprintf(walk->from, sizeof walk->from, "%.*s" PAST_ALL, (int)prefix.size, prefix.data);
}
