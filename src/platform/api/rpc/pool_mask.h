/* pool_mask.h: updating a PersistentResource. Its masks are unlike all others: Google's SDK sends
 * resource_pools.replica_count, which goes through a list. */
#pragma once
#include "platform/api/rpc/kind.h"

/* Changes `stored`, and judges the result. A resource pool of `wanted` stands for the stored one
 * with its id, or with its place if it has none. Fails with INVALID_ARGUMENT. */
MUST_USE bool pool_mask_update(const struct kind *kind, const char *mask, const json_t *wanted,
                               json_t *stored, struct err *err);
