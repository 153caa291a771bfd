#include "platform/bucket/listing.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/glob.h"
#include "platform/bucket/hosted.h"
#include "platform/bucket/store.h"
#include "platform/bucket/walk.h"

/* What one page may cost. */
#define WANTED_HASH_BYTES (64 * MIB)
#define NEEDED_HASH_BYTES GIB
#define MAX_VISITS 200000

struct lister {
    struct walk walk;
    struct listing_query query;
    struct listing *page;
    int64_t start_us;
    size_t entries, visits, capacity;
    uint64_t hashed_bytes;
};

/* The entry that the name is rolled up into, or nothing. */
static struct slice rolled_up(const struct listing_query *q, const char *name)
{
    const char *found = *q->delimiter ? strstr(name + strlen(q->prefix), q->delimiter) : NULL;
    return slice_between(name, found ? found + strlen(q->delimiter) : name);
}

static void end_page(struct lister *l, const char *next_name)
{
    l->page->resume_at = arena_copy(&l->page->arena, slice_of(next_name)).data;
    l->walk.is_over = true;
}

/* A file that has changed since the listing began is probably still being written. */
static bool should_hash(const struct lister *l, const struct file_mark *file)
{
    if (bucket_is_hosted(l->walk.bucket))
        return false;
    if (l->query.needs_checksums)
        return (uint64_t)file->size <= OBJECT_HASH_LIMIT;
    return l->query.wants_checksums && file->ctime_ns / 1000 <= l->start_us &&
           l->hashed_bytes + (uint64_t)file->size <= WANTED_HASH_BYTES;
}

/* Takes the object, and leaves it zeroed. */
static void add_object(struct lister *l, struct object *object)
{
    if (!object->checksums.has_crc32c && should_hash(l, &object->file)) {
        object_hash(l->walk.bucket, object);
        l->hashed_bytes += (uint64_t)object->file.size;
    }
    struct listing *page = l->page;
    if (page->object_count == l->capacity) {
        l->capacity = MAX(2 * l->capacity, 8);
        page->objects = mem_resize(page->objects, page->object_count, l->capacity, sizeof *object);
    }
    page->objects[page->object_count++] = *object;
    *object = (struct object){0};
}

/* Whether a folder that lies wholly in range has an object, without putting its names in order. */
static bool surely_holds_object(const struct lister *l, const char *name)
{
    if (!name_is_folder(name) ||
        (l->walk.end && slice_starts_with(slice_of(l->walk.end), slice_of(name))))
        return false;
    struct path path = bucket_path(l->walk.bucket, name);
    struct slice folder = slice_of(path.text);
    return beneath_holds_file(bucket_root(l->walk.bucket), folder,
                              folder.size - strlen(name) + OBJECT_NAME_MAX, object_name_is_valid);
}

static void add_entry(struct lister *l, const char *name, struct slice prefix,
                      struct object *object)
{
    if (l->entries == l->query.max_entries || l->hashed_bytes >= NEEDED_HASH_BYTES) {
        end_page(l, name);
        return;
    }
    l->entries++;
    if (prefix.size) {
        l->page->prefixes[l->page->prefix_count++] = arena_copy(&l->page->arena, prefix).data;
        walk_skip(&l->walk, prefix);
    }
    if (prefix.size == 0 || (l->query.include_trailing_delimiter && object->revision.generation &&
                             prefix.size == strlen(name)))
        add_object(l, object);
}

static bool visit(void *context, const char *name, struct err *err)
{
    struct lister *l = context;
    struct slice prefix = rolled_up(&l->query, name);
    if (*l->query.glob) {
        if (++l->visits > MAX_VISITS) {
            end_page(l, name);
            return true;
        }
        if (!glob_matches(slice_of(l->query.glob), prefix.size ? prefix : slice_of(name))) {
            if (prefix.size)
                walk_skip(&l->walk, prefix);
            return true;
        }
    }
    struct object object = {0};
    bool ok = object_look(l->walk.bucket, name, &object, NULL, err);
    if (ok && (object.revision.generation ||
               (prefix.size == strlen(name) && surely_holds_object(l, name))))
        add_entry(l, name, prefix, &object);
    object_fini(&object);
    return ok;
}

/* One that disagrees with its row may only have been replaced since it was listed. */
static bool look_at_listed(const struct bucket *bucket, const struct item *item,
                           struct object *object, struct err *err)
{
    if (item->kind == ITEM_FILE) {
        hosted_describe(item, object);
        struct txn *t = db_begin_read(bucket->store->db);
        hosted_recall(t, bucket, object);
        bool ok = db_end(t, true, err);
        if (!ok || !object->is_news)
            return ok;
        object_fini(object);
    }
    return object_look(bucket, item->name, object, NULL, err);
}

static bool is_wanted(const struct listing_query *q, const struct item *item, struct slice entry)
{
    bool holds_start =
        item->kind == ITEM_FOLDER && slice_starts_with(slice_of(q->start), slice_of(item->name));
    return (holds_start || strcmp(item->name, q->start) >= 0) &&
           object_name_is_valid(slice_of(item->name)) &&
           (!*q->glob || glob_matches(slice_of(q->glob), entry));
}

/* `*last` is the last entry that names were rolled up into. */
static bool add_listed(struct lister *l, const struct item *item, struct slice *last,
                       struct err *err)
{
    struct slice name = slice_of(item->name), prefix = rolled_up(&l->query, item->name);
    if (!is_wanted(&l->query, item, prefix.size ? prefix : name) ||
        (prefix.size && slice_equal(prefix, *last)))
        return true;
    if (l->entries == l->query.max_entries)
        return err_set(err, ERR_UNKNOWN, "it listed more than it was asked to") ||
               backing_blame(l->walk.bucket->backing, err);
    struct object object = {0};
    bool may_be_object =
        !prefix.size || (l->query.include_trailing_delimiter && prefix.size == name.size);
    bool ok = !may_be_object || look_at_listed(l->walk.bucket, item, &object, err);
    if (ok && (prefix.size || object.revision.generation))
        add_entry(l, item->name, prefix, &object);
    *last = prefix.size ? prefix : *last;
    object_fini(&object);
    return ok;
}

/* A page of the store's makes one of ours, which may so be short or empty. It is resumed at the
 * last rolled-up entry, a line break, and the store's token. */
static bool list_hosted(struct lister *l, struct err *err)
{
    const struct listing_query *q = &l->query;
    struct slice token = slice_of(q->resume_at), last = slice_take_until(&token, '\n');
    struct store_page page = {q->start, q->max_entries};
    snprintf(page.token, sizeof page.token, "%.*s", (int)token.size, token.data);
    unsigned flags = LIST_CHECKSUMS | (strcmp(q->delimiter, "/") == 0 ? 0 : LIST_DEEP);
    struct inventory listed = {0};
    bool ok = hosted_list(l->walk.bucket, l->walk.prefix, flags, &page, &listed, err);
    inventory_sort(&listed);
    for (size_t i = 0; ok && i < listed.count && !l->walk.is_over; i++) {
        l->walk.is_over = l->walk.end && strcmp(listed.items[i].name, l->walk.end) >= 0;
        ok = l->walk.is_over || add_listed(l, &listed.items[i], &last, err);
    }
    if (ok && *page.token && !l->walk.is_over)
        end_page(l, path_format("%.*s\n%s", (int)last.size, last.data, page.token).text);
    inventory_fini(&listed);
    return ok;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool listing_read(const struct bucket *bucket, const struct listing_query *query,
                  struct listing *listing, struct err *err)
{
    struct lister l = {{bucket, .visit = visit, .context = &l}, *query, listing, timestamp_now()};
    struct listing_query *q = &l.query;
    q->prefix = or_empty(q->prefix);
    q->delimiter = or_empty(q->delimiter);
    q->glob = or_empty(q->glob);
    q->max_entries = MIN(q->max_entries, LISTING_MAX_ENTRIES);
    if (!glob_check(slice_of(q->glob), err))
        return false;

    q->start = or_empty(q->start);
    q->resume_at = or_empty(q->resume_at);
    snprintf(l.walk.from, sizeof l.walk.from, "%s",
             strcmp(q->start, q->resume_at) > 0 ? q->start : q->resume_at);
    l.walk.end = *or_empty(q->end) ? q->end : NULL;
    struct slice literal = glob_literal_prefix(slice_of(q->glob));
    l.walk.prefix = slice_starts_with(literal, slice_of(q->prefix))
                        ? arena_copy(&listing->arena, literal).data
                        : q->prefix;

    listing->prefixes = arena_alloc(&listing->arena, q->max_entries * sizeof *listing->prefixes);
    bool ok = bucket_is_hosted(bucket) ? backing_enter(bucket->backing, err) &&
                                             backing_leave(bucket->backing, list_hosted(&l, err))
                                       : walk_run(&l.walk, err);
    objects_remember(bucket, listing->objects, listing->object_count);
    return ok;
}

void listing_fini(struct listing *listing)
{
    for (size_t i = 0; i < listing->object_count; i++)
        object_fini(&listing->objects[i]);
    free(listing->objects);
    arena_fini(&listing->arena);
    *listing = (struct listing){0};
}
