#include "storage/cache/node_cache.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/mem.h"
#include "storage/cache/block_file.h"

#define LARGEST_BLOCK_BYTES (64 * MIB)
#define SMALLEST_BLOCK_BYTES (64 * KIB)
#define LEAST_BLOCKS 16 /* that a shelf has room for, so that part of a large object fills it */

struct block {
    const struct store *store;
    const struct item *object;
    uint64_t offset, size;
    struct buf key; /* lines: the scope, the range, the version, and the name */
};

static struct block blocks_of(const struct store *store, const struct item *object)
{
    return (struct block){store, object, .key = BUF_WITH_LIMIT(4 * SHELF_KEY_MAX_BYTES)};
}

/* Releases the key after the last. */
static bool next_block(const struct node_cache *c, struct block *b)
{
    uint64_t most = LARGEST_BLOCK_BYTES;
    while (most > SMALLEST_BLOCK_BYTES && most * LEAST_BLOCKS > shelf_most_bytes(c->shelf))
        most /= 2;
    b->offset += b->size;
    b->size = MIN(most, b->object->size - b->offset);
    buf_clear(&b->key);
    buf_printf(&b->key, "%s\n%" PRIu64 "+%" PRIu64 "/%" PRIu64 "\n%s\n%s", c->scope, b->offset,
               b->size, b->object->size, b->object->version.text, b->object->name);
    if (!b->size)
        buf_fini(&b->key);
    return b->size;
}

static bool can_keep(const struct node_cache *c, const struct item *object)
{
    return c->shelf && *object->version.text && object->size;
}

uint64_t node_cache_expect(struct node_cache *c, const struct inventory *objects)
{
    uint64_t bytes = 0;
    if (c->shelf)
        shelf_begin_pass(c->shelf);
    for (size_t i = 0; i < objects->count; i++)
        for (struct block b = blocks_of(NULL, &objects->items[i]);
             can_keep(c, b.object) && next_block(c, &b);)
            bytes += shelf_claim(c->shelf, buf_string(&b.key)) ? b.size : 0;
    return bytes;
}

static bool download(void *context, struct channel to, struct err *err)
{
    const struct block *b = context;
    return store_download(b->store, b->object, b->offset, b->size, to, err);
}

/* The store can check only what it fetches whole. */
static bool check_whole(struct node_cache *c, const struct store *store, const struct item *object,
                        struct channel to, struct err *err)
{
    struct item summed = *object;
    uint32_t crc32c;
    if (!summed.has_crc32c && !store_get(store, object->name, LIST_CHECKSUMS, &summed, err))
        return err->code == ERR_NOT_FOUND;
    if (!summed.has_crc32c || !version_equal(summed.version, object->version))
        return true;
    if (!block_file_checksum(to.fd, object->size, &crc32c))
        return err_system(err, "cannot read %s", to.name);
    if (crc32c == summed.crc32c)
        return true;
    for (struct block b = blocks_of(store, object); next_block(c, &b);)
        shelf_drop(c->shelf, buf_string(&b.key));
    return err_set(err, ERR_DATA_LOSS, "what arrived of %s does not have its checksum",
                   object->name);
}

bool node_cache_fetch(struct node_cache *c, const struct store *store, const struct item *object,
                      struct channel to, struct err *err)
{
    if (!can_keep(c, object)) {
        c->fetched_bytes += object->size;
        return store_download(store, object, 0, object->size, to, err);
    }
    size_t count = 0;
    for (struct block b = blocks_of(store, object); next_block(c, &b); count++) {
        bool was_there;
        if (!shelf_read(c->shelf, &(struct block_source){buf_string(&b.key), b.size, download, &b},
                        to, &was_there, err)) {
            buf_fini(&b.key);
            return false;
        }
        *(was_there ? &c->found_bytes : &c->fetched_bytes) += b.size;
    }
    return count == 1 || check_whole(c, store, object, to, err);
}

bool node_cache_yield(struct node_cache *c, const char *folder, uint64_t bytes, const char *purpose,
                      struct err *err)
{
    struct statvfs disk;
    if (c->shelf && statvfs(folder, &disk) == 0) {
        uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
        if (bytes > free_bytes && bytes - free_bytes <= shelf_most_bytes(c->shelf))
            shelf_shrink(c->shelf, bytes - free_bytes);
    }
    return folder_check_space(folder, bytes, purpose, err);
}

static void add_block(void *context, const char *key, uint64_t size)
{
    struct slice name = slice_of(key), scope = slice_take_until(&name, '\n');
    slice_take_until(&name, '\n');
    slice_take_until(&name, '\n');
    name = slice_between(name.data, path_name(name.data));
    struct path id =
        path_format("%.*s\n%.*s", (int)scope.size, scope.data, (int)name.size, name.data);
    uint64_t bytes = size + json_get_count(json_object_get(context, id.text), "bytes");
    json_object_set_new_nocheck(context, id.text,
                                json_pack("{so so so}", "scope", json_of_slice(scope), "folder",
                                          json_of_slice(name), "bytes", json_of_count(bytes)));
}

static int largest_first(const void *left, const void *right)
{
    uint64_t a = json_get_count(*(json_t *const *)left, "bytes"),
             b = json_get_count(*(json_t *const *)right, "bytes");
    return (a < b) - (a > b);
}

json_t *node_cache_describe(struct shelf *shelf)
{
    json_t *groups = json_object(), *group, *list = json_array();
    shelf_visit(shelf, add_block, groups);
    json_t **sorted = NEW_ARRAY(json_t *, json_object_size(groups) + 1);
    size_t count = 0;
    const char *id;
    json_object_foreach(groups, id, group)
        sorted[count++] = group;
    qsort(sorted, count, sizeof(json_t *), largest_first);
    for (size_t i = 0; i < count; i++)
        json_array_append(list, sorted[i]);
    free(sorted);
    json_decref(groups);
    return list;
}
