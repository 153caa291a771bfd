#include "platform/bucket/hosted.h"

#include <stdio.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/bucket/records.h"

/* Our callers try again by themselves, so we give up well within their timeouts; and sooner still
 * for a while after the store has outlasted our patience. */
#define PATIENCE_SECONDS 10
#define HURRIED_PATIENCE_SECONDS 2
#define HURRY_SECONDS 60
#define UPLOAD_PATIENCE_FACTOR 3 /* as giving up wastes all that was sent */

static struct store store_of(const struct backing *backing)
{
    struct store store = STORE_OF(backing->services);
    bool is_hurried = clock_seconds() < backing->hurried_until;
    store.patience_seconds = is_hurried ? HURRIED_PATIENCE_SECONDS : PATIENCE_SECONDS;
    return store;
}

/* Every call to the store ends here. */
static bool conclude(struct backing *backing, bool ok, struct err *err)
{
    bool is_away = !ok && (err->code == ERR_UNAVAILABLE || err->code == ERR_DEADLINE_EXCEEDED);
    double now = clock_seconds();
    if (!is_away || now >= backing->hurried_until)
        backing->hurried_until = is_away ? now + HURRY_SECONDS : 0;
    if (ok)
        return true;
    if (is_away || err->code == ERR_CANCELLED) /* as when the server is stopping */
        err->code = ERR_UNAVAILABLE;
    if (err->code == ERR_UNAUTHENTICATED) /* the caller's own credential is good */
        err->code = ERR_PERMISSION_DENIED;
    return backing_blame(backing, err);
}

/* For a call that needs no object, NOT_FOUND means that the store lacks the whole bucket. That must
 * not pass for an empty one. */
static bool conclude_for_bucket(struct backing *backing, bool ok, struct err *err)
{
    if (!ok && err->code == ERR_NOT_FOUND)
        err->code = ERR_UNAVAILABLE;
    return conclude(backing, ok, err);
}

static struct path uri_of(const struct backing *backing, const char *name)
{
    return path_format("%s/%s", backing->place, name);
}

static struct item item_of(const struct object *object, const struct path *uri)
{
    return (struct item){uri->text, .size = (uint64_t)object->file.size, .version = object->version,
                         .crc32c = object->checksums.crc32c,
                         .has_crc32c = object->checksums.has_crc32c};
}

/* The time is kept to the second, as S3 gives no more for one object; 0 if it is not known. */
static void mark(struct object *object, struct version version, int64_t time_us)
{
    int64_t identity = (int64_t)(checksum_of(version.text, strlen(version.text)) >> 1);
    int64_t seconds = CLAMP(time_us / SECOND_US, 0, UINT32_MAX);
    object->version = version;
    object->file =
        (struct file_mark){identity, object->file.size, identity, seconds * SECOND_US * 1000};
}

static void describe(const struct item *item, struct object *object)
{
    object->file.size = (int64_t)MIN(item->size, INT64_MAX);
    object->checksums = (struct checksums){item->has_crc32c, .crc32c = item->crc32c};
    mark(object, item->version, item->update_time_us);
}

void hosted_describe(const struct item *listed, struct object *object)
{
    snprintf(object->name, sizeof object->name, "%s", listed->name);
    describe(listed, object);
}

/* Some stores answer for any folder as if it were an object, but list only those that are. */
static bool find_placeholder(const struct bucket *bucket, struct object *object, struct err *err)
{
    struct inventory first = {0};
    bool ok = hosted_list(bucket, object->name, LIST_DEEP | LIST_CHECKSUMS,
                          &(struct store_page){.most = 1}, &first, err) &&
              ((first.count && strcmp(first.items->name, object->name) == 0) ||
               err_set(err, ERR_NOT_FOUND, "there is no such placeholder"));
    if (ok)
        describe(first.items, object);
    inventory_fini(&first);
    return ok;
}

bool hosted_find(const struct bucket *bucket, struct object *object, struct err *err)
{
    if (name_is_folder(object->name))
        return find_placeholder(bucket, object, err);
    struct store store = store_of(bucket->backing);
    struct path uri = uri_of(bucket->backing, object->name);
    struct item item = {0};
    bool is_found = store_get(&store, uri.text, LIST_CHECKSUMS, &item, err);
    if (is_found)
        describe(&item, object);
    return conclude(bucket->backing, is_found || err->code == ERR_NOT_FOUND, err) && is_found;
}

/* What only others have written needs no row, however many objects are listed: its generation is
 * its second, and a fraction that tells one version from another. */
void hosted_recall(struct txn *t, const struct bucket *bucket, struct object *object)
{
    struct checksums stores = object->checksums;
    record_recall(t, bucket, object);
    if (!object->checksums.has_crc32c)
        object->checksums = stores;
    if (!object->newest_on_record)
        object->revision.generation += object->file.inode % SECOND_US;
    object->is_news =
        object->newest_on_record && object->revision.generation > object->newest_on_record;
}

bool hosted_list(const struct bucket *bucket, const char *prefix, unsigned flags,
                 struct store_page *page, struct inventory *out, struct err *err)
{
    struct backing *backing = bucket->backing;
    struct store store = store_of(backing);
    const char *start = page->start;
    struct path start_uri = uri_of(backing, start ? start : "");
    page->start = start && *start ? strchr(start_uri.text + strlen("gs://"), '/') + 1 : NULL;
    size_t first = out->count;
    bool ok = store_list_page(&store, uri_of(backing, prefix).text, flags, page, out, err);
    page->start = start;
    for (size_t i = first; i < out->count; i++)
        out->items[i].name += strlen(backing->place) + 1;
    return conclude_for_bucket(backing, ok, err);
}

struct relay {
    struct sink sink;
    bool has_failed; /* the sink has, which says nothing of the store */
};

static bool relay_piece(void *context, struct slice piece, struct err *err)
{
    struct relay *relay = context;
    relay->has_failed = !relay->sink.take(relay->sink.context, piece, err);
    return !relay->has_failed;
}

bool hosted_read(const struct bucket *bucket, const struct object *object, uint64_t offset,
                 uint64_t size, struct sink sink, struct err *err)
{
    struct store store = store_of(bucket->backing);
    struct path uri = uri_of(bucket->backing, object->name);
    struct item item = item_of(object, &uri);
    struct relay relay = {sink};
    struct channel to = {-1, "the reader", .take = relay_piece, .context = &relay};
    bool ok = size == 0 || store_download(&store, &item, offset, size, to, err);
    if (relay.has_failed)
        return false;
    if (!ok && (err->code == ERR_ABORTED || err->code == ERR_NOT_FOUND))
        return object_has_changed(object, err);
    return conclude(bucket->backing, ok, err);
}

bool hosted_put(const struct bucket *bucket, int fd, struct version replaced, struct object *object,
                struct err *err)
{
    struct store store = store_of(bucket->backing);
    struct version version = replaced;
    store.patience_seconds *= UPLOAD_PATIENCE_FACTOR;
    if (lseek(fd, 0, SEEK_SET) != 0)
        return err_system(err, "cannot read the upload");
    bool ok = store_upload(&store, (struct channel){fd, "the upload"},
                           uri_of(bucket->backing, object->name).text, &version, err);
    if (ok)
        mark(object, version, 0);
    return conclude_for_bucket(bucket->backing, ok, err);
}

bool hosted_copy(const struct bucket *bucket, const struct object *source, struct object *object,
                 struct err *err)
{
    struct store store = store_of(bucket->backing);
    struct path from = uri_of(bucket->backing, source->name);
    struct path to = uri_of(bucket->backing, object->name);
    struct item original = item_of(source, &from), copy = {0};
    bool ok =
        store_copy(&store, &original, to.text, err) && store_get(&store, to.text, 0, &copy, err);
    if (ok)
        mark(object, copy.version, 0);
    return conclude(bucket->backing, ok, err);
}

bool hosted_remove(const struct bucket *bucket, const struct object *object, struct err *err)
{
    struct store store = store_of(bucket->backing);
    struct path uri = uri_of(bucket->backing, object->name);
    struct item item = item_of(object, &uri);
    return conclude(bucket->backing, store_remove(&store, &item, err), err);
}

bool hosted_check(struct backing *backing, struct err *err)
{
    struct store store = store_of(backing);
    struct inventory any = {0};
    bool ok = store_list(&store, uri_of(backing, "").text, LIST_ANY, &any, err) &&
              (backing->is_read_only ||
               store_check_upload(&store, uri_of(backing, BACKING_ARRIVAL_PREFIX).text, err));
    inventory_fini(&any);
    return conclude(backing, ok, err);
}
