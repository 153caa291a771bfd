#include "cli/storage.h"

#include <unistd.h>

#include "cli/storage_verb.h"
#include "storage/finder.h"
#include "storage/snapshot.h"
#include "storage/source.h"
#include "storage/temporary.h"
#include "storage/transfer.h"

struct store storage_open(const struct remote *r)
{
    struct store store = STORE(r->client, r->url, r->project);
    store.services = services_new(environ);
    return store;
}

void storage_close(struct store *store)
{
    services_free(store->services);
}

bool storage_is_servers(const char *name)
{
    struct store store = STORE_OF(services_new(environ));
    bool is_servers = store_is_servers(&store, name);
    storage_close(&store);
    return is_servers;
}

struct path storage_staging_bucket(const struct remote *r)
{
    return path_format("%.54s-staging", r->project);
}

bool storage_fill_bucket(struct remote *r, const char *bucket, const char *folder, struct err *err)
{
    struct errand e = {.store = STORE(r->client, r->url, r->project), .is_quiet = true};
    struct path uri = path_format(URI_SCHEME "%s/", bucket);
    bool exists;
    /* Looking first lets those use the bucket who may not make one. */
    if (!find_is_folder(&e.store, uri.text, &exists, err) &&
        (err->code != ERR_NOT_FOUND ||
         (!store_make_bucket(&e.store, uri.text, err) && err->code != ERR_ALREADY_EXISTS)))
        return false;
    return !folder || errand_copy_folder(&e, path_join(folder, "").text, uri.text, err);
}

/* The name alone is not trusted, since others can write to the bucket. */
static bool upload_once(const struct store *s, const char *path, const char *bucket,
                        struct buf *uri, struct err *err)
{
    struct item archive = {path}, object;
    uint64_t checksum = 0;
    if (!source_checksum(path, &checksum, &archive.size, err) || !transfer_checksum(&archive, err))
        return false;
    struct path name = path_format(URI_SCHEME "%s/snapshots/%016llx%08x.tar.gz", bucket,
                                   (unsigned long long)checksum, archive.crc32c);
    bool exists = store_get(s, name.text, LIST_CHECKSUMS, &object, err);
    if (!exists && err->code != ERR_NOT_FOUND)
        return false;
    if (!(exists && object.size == archive.size && object.crc32c == archive.crc32c) &&
        !transfer(s, &archive, name.text, err))
        return false;
    buf_add(uri, slice_of(name.text));
    return true;
}

bool storage_upload_snapshot(struct remote *r, const char *folder, const char *bucket,
                             struct buf *uri, struct err *err)
{
    struct temporary temporary = {0};
    if (!temporary_make(&temporary, err))
        return false;
    struct path archive = path_join(temporary.folder.text, "snapshot.tar.gz");
    bool ok = snapshot_pack(folder, archive.text, err) &&
              upload_once(&STORE(r->client, r->url, r->project), archive.text, bucket, uri, err);
    temporary_remove(&temporary);
    return ok;
}
