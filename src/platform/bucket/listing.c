#include "platform/bucket/listing.h"

#include <stdio.h>

#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/bucket/beneath.h"
#include "platform/bucket/glob.h"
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

    const char *start = or_empty(q->start), *resume_at = or_empty(q->resume_at);
    snprintf(l.walk.from, sizeof l.walk.from, "%s",
             strcmp(start, resume_at) > 0 ? start : resume_at);
    l.walk.end = *or_empty(q->end) ? q->end : NULL;
    struct slice literal = glob_literal_prefix(slice_of(q->glob));
    l.walk.prefix = slice_starts_with(literal, slice_of(q->prefix))
                        ? arena_copy(&listing->arena, literal).data
                        : q->prefix;

    listing->prefixes = arena_alloc(&listing->arena, q->max_entries * sizeof *listing->prefixes);
    bool ok = walk_run(&l.walk, err);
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
