/* pool_client.h: the requests of `trainyard pools`, which `jobs submit` uses too. The JSON is new.
 */
#pragma once
#include "cli/resource_client.h"
#include "platform/control/machine_types.h"

#define POOLS_KEY "persistentResources"

/* A PersistentResource, by its id, its full name or its display name. */
MUST_USE json_t *pool_client_get(struct remote *r, const char *word, struct err *err);
/* What our own route says of the one with that full name. */
MUST_USE json_t *pool_client_details(struct remote *r, const char *name, struct err *err);

/* resource_client_wait for an operation of a pool, which also says why that waits. */
MUST_USE json_t *pool_client_wait(struct remote *r, json_t *operation, struct err *err);
/* Waits until all that it keeps warm is ready or has failed. */
MUST_USE bool pool_client_wait_for_warmth(struct remote *r, const char *name, struct err *err);

/* What a job that names only its pool runs on. It lasts as long as the remote. */
struct pool_defaults {
    const char *id, *region, *machine_type;
    struct accelerators accelerators;
    const char *image; /* may be NULL */
};

MUST_USE bool pool_client_defaults(struct remote *r, const char *word, struct pool_defaults *out,
                                   struct err *err);
