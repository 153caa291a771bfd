/* store.h: one way to read and write objects, wherever they are kept. The name says where:
 *
 *   gs://BUCKET/NAME   Trainyard's server, or Google's for the buckets that services.h says
 *   s3://BUCKET/NAME   S3, or a service that speaks its API
 *   /any/other/path    a file, here or on NFS
 *
 * A call carries on through cut connections, stalls, throttling and a restart of the server, until
 * it has made no progress for `patience_seconds`. A signal (base/stop.h) ends it with CANCELLED.
 *
 * Threads: a store is a plain value. Any number of threads may use one, or copies of it, except
 * that calls to Trainyard's server take turns with its `client`. */
#pragma once
#include "storage/http_client.h"
#include "storage/inventory.h"
#include "storage/services.h"
#include "storage/uri.h"

/* What it points to is borrowed. */
struct store {
    struct http_client *client; /* for Trainyard's server; may be NULL */
    const char *url, *project;
    double patience_seconds;
    size_t chunk_bytes;              /* of a part; a multiple of 256 KiB. S3 wants at least 5 MiB */
    struct services *services;       /* for S3 and Google; may be NULL */
    bool outlasts_signal;            /* requests run to their end, though without another try */
    const atomic_bool *is_abandoned; /* once set, it ends calls with CANCELLED; may be NULL */
    const char *servers_folder; /* a URI that is the server's whatever `services` say; or NULL */
};

#define STORE(http_client, base_url, project_id)                                                   \
    ((struct store){http_client, base_url, project_id, 60, 16 * MIB})
#define STORE_OF(some_services) ((struct store){NULL, NULL, NULL, 120, 16 * MIB, some_services})

void store_add_server(struct store *s, struct http_client *client, const char *url,
                      const char *project);

/* Whether the name is in a bucket of Trainyard's server. */
bool store_is_servers(const struct store *s, const char *name);

/* Adds, as folders, the buckets of the project or the account. `scheme` is "gs://" or "s3://". */
MUST_USE bool store_list_buckets(const struct store *s, const char *scheme, struct inventory *out,
                                 struct err *err);
MUST_USE bool store_make_bucket(const struct store *s, const char *uri, struct err *err);
MUST_USE bool store_remove_bucket(const struct store *s, const char *uri, struct err *err);

enum store_list_flags {
    LIST_DEEP = 1,      /* every object below, in place of folders */
    LIST_CHECKSUMS = 2, /* where the store has them; S3 does not in a listing */
    LIST_ANY = 4,       /* one item is enough */
};

/* Adds what has a name that starts with `prefix`, from every page. */
MUST_USE bool store_list(const struct store *s, const char *prefix, unsigned flags,
                         struct inventory *out, struct err *err);

struct store_page {
    const char *start; /* of the name in the bucket; those before it may be left out. Or NULL */
    size_t most;       /* items; 0 leaves that to the store */
    char
        token[4 * KIB]; /* "" for the first page. It becomes the next one's, or "" after the last */
};

/* One page, which may be empty though more follow. A folder gives everything in one. */
MUST_USE bool store_list_page(const struct store *s, const char *prefix, unsigned flags,
                              struct store_page *page, struct inventory *out, struct err *err);

/* `object->name` becomes `uri`. Takes LIST_CHECKSUMS. Fails with NOT_FOUND. */
MUST_USE bool store_get(const struct store *s, const char *uri, unsigned flags, struct item *object,
                        struct err *err);

/* Removes that version. It is no failure if it has gone already, or has been replaced. */
MUST_USE bool store_remove(const struct store *s, const struct item *object, struct err *err);

/* Within a service the bytes stay there, up to 5 GiB in S3. Otherwise they stream through here. */
MUST_USE bool store_copy(const struct store *s, const struct item *object, const char *to_uri,
                         struct err *err);

/* An open file or pipe, and what messages call it. */
struct channel {
    int fd;
    const char *name;
    const struct item *original; /* the object that comes through it, if one does; or NULL */
    /* If it is set, a download goes here in place of `fd`: as one stream, on the caller's thread.
     */
    bool (*take)(void *context, struct slice bytes, struct err *err);
    void *context;
};

/* Writes `size` bytes of that version from `offset`, in order, though it fetches several ranges at
 * once. Fails with ABORTED if the version is replaced or removed first; and if they are the whole
 * object, with DATA_LOSS unless they have its checksum. */
MUST_USE bool store_download(const struct store *s, const struct item *object, uint64_t offset,
                             uint64_t size, struct channel to, struct err *err);

/* Sends all that can be read, in parts. The object appears only whole and with the right checksum,
 * and a failure leaves no parts behind. `*version` is the one that it must replace (NO_VERSION for
 * none, or ANY_VERSION), or this fails with ABORTED; it becomes the new one. */
MUST_USE bool store_upload(const struct store *s, struct channel from, const char *uri,
                           struct version *version, struct err *err);

/* Fails as an upload there would, but changes nothing. */
MUST_USE bool store_check_upload(const struct store *s, const char *uri, struct err *err);
