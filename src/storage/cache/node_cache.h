/* node_cache.h: downloads that this machine has made before come from its disk (shelf.h).
 *
 * An object is kept in blocks, under its name, its version and a scope. The caller has just had
 * that version from the store, with its own credential, so what it gets is neither stale nor
 * another's. It always gets a copy, so nothing that it does can change what the next one gets.
 *
 * Threads: any number may fetch at once. */
#pragma once
#include <stdatomic.h>

#include "storage/cache/shelf.h"

/* A zeroed one keeps nothing, and only counts. */
struct node_cache {
    struct shelf *shelf;
    const char *scope; /* one line, such as a server and a project. Scopes share only room. */
    _Atomic uint64_t found_bytes, fetched_bytes;
};

/* Begins a pass over these objects, whose blocks it will then not displace. Returns how many of
 * their bytes are here. */
uint64_t node_cache_expect(struct node_cache *c, const struct inventory *objects);

/* As store_download, of a whole object, into an empty file that is open for reading too. */
MUST_USE bool node_cache_fetch(struct node_cache *c, const struct store *store,
                               const struct item *object, struct channel to, struct err *err);

/* Fails with RESOURCE_EXHAUSTED, as folder_check_space, if giving way would not be enough. */
MUST_USE bool node_cache_yield(struct node_cache *c, const char *folder, uint64_t bytes,
                               const char *purpose, struct err *err);

/* A new array of {"scope", "folder", "bytes"}, the largest first. */
json_t *node_cache_describe(struct shelf *shelf);
