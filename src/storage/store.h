/* store.h: a client of an object store, which speaks Cloud Storage's JSON API.
 *
 * Everything is named by its whole URI. A call carries on through cut connections, overload and a
 * restart of the server, until it has made no progress for `patience_seconds`. A signal
 * (base/stop.h) ends it with CANCELLED.
 *
 * Threads: one at a time. */
#pragma once
#include "storage/http_client.h"
#include "storage/inventory.h"
#include "storage/uri.h"

/* What it points to is borrowed. */
struct store {
    struct http_client *client;
    const char *url, *project;
    double patience_seconds;
    size_t chunk_bytes;   /* of an upload; a multiple of 256 KiB */
    bool outlasts_signal; /* requests run to their end, though without another try */
};

#define STORE(http_client, base_url, project_id)                                                   \
    ((struct store){http_client, base_url, project_id, 60, 16 * MIB})

/* Adds the project's buckets, as folders. */
MUST_USE bool store_list_buckets(const struct store *s, struct inventory *out, struct err *err);
MUST_USE bool store_make_bucket(const struct store *s, const char *uri, struct err *err);
MUST_USE bool store_remove_bucket(const struct store *s, const char *uri, struct err *err);

enum store_list_flags {
    LIST_DEEP = 1,      /* every object below, in place of folders */
    LIST_CHECKSUMS = 2, /* which the server may have to read files for */
    LIST_ANY = 4,       /* one item is enough */
};

/* Adds what has a URI that starts with `prefix`. */
MUST_USE bool store_list(const struct store *s, const char *prefix, unsigned flags,
                         struct inventory *out, struct err *err);

/* `object->name` becomes `uri`. Takes LIST_CHECKSUMS. Fails with NOT_FOUND. */
MUST_USE bool store_get(const struct store *s, const char *uri, unsigned flags, struct item *object,
                        struct err *err);

/* Removes that generation. It is no failure if it has gone already. */
MUST_USE bool store_remove(const struct store *s, const struct item *object, struct err *err);

/* On the server, without the bytes coming here. */
MUST_USE bool store_copy(const struct store *s, const struct item *object, const char *to_uri,
                         struct err *err);

/* An open file or pipe, and what messages call it. */
struct channel {
    int fd;
    const char *name;
};

/* Writes `size` bytes of that generation, from `offset`. Fails with ABORTED if it is replaced or
 * removed first; and if they are the whole object, with DATA_LOSS unless they have its checksum. */
MUST_USE bool store_download(const struct store *s, const struct item *object, uint64_t offset,
                             uint64_t size, struct channel to, struct err *err);

#define ANY_GENERATION INT64_C(-1)

/* Sends all that can be read, a chunk at a time. The object appears only whole and with the right
 * checksum. `*generation` is the one that it must replace (0 for none, or ANY_GENERATION), or this
 * fails with ABORTED; it becomes the new one. */
MUST_USE bool store_upload(const struct store *s, struct channel from, const char *uri,
                           int64_t *generation, struct err *err);

/* Fails as an upload there would, but changes nothing. */
MUST_USE bool store_check_upload(const struct store *s, const char *uri, struct err *err);
