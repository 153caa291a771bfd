/* endpoint_client.h: the requests about endpoints that several commands make. All return new JSON.
 */
#pragma once
#include "cli/resource_client.h"

/* By its id, its display name or its full name. */
MUST_USE json_t *endpoint_client_get(struct remote *r, const char *word, struct err *err);
