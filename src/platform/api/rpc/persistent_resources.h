/* persistent_resources.h: what our own routes for pools share with Google's. */
#pragma once
#include "platform/api/rpc/rpc.h"

/* CreatePersistentResource, with our options (control/pool/options.h), which may be NULL. */
MUST_USE json_t *persistent_resource_create_with(struct rpc *rpc, const json_t *options,
                                                 struct err *err);
