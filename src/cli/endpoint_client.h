/* endpoint_client.h: the requests about endpoints that several commands make. What they return is
 * new, unless it says otherwise. */
#pragma once
#include "cli/resource_client.h"
#include "engine/data/schema.h"

/* By its id, its display name or its full name. */
MUST_USE json_t *endpoint_client_get(struct remote *r, const char *word, struct err *err);
/* `fields` is an Endpoint, and is released. `id` may be "". */
MUST_USE json_t *endpoint_client_create(struct remote *r, const char *region, const char *id,
                                        json_t *fields, struct err *err);
/* Sets one field, and releases `value`. */
MUST_USE json_t *endpoint_client_update(struct remote *r, const json_t *endpoint, const char *field,
                                        json_t *value, struct err *err);

/* An array of what we know of its deployments beyond Google's fields, in every phase. */
MUST_USE json_t *endpoint_client_deployments(struct remote *r, const json_t *endpoint,
                                             struct err *err);
/* Waits until it is gone. `split` may be NULL. */
MUST_USE bool endpoint_client_undeploy(struct remote *r, const json_t *endpoint, const char *id,
                                       const json_t *split, struct err *err);

/* These two lend one of `deployments`. `word` is its id, MODEL@VERSION, @VERSION or MODEL, or NULL
 * for the only one. */
MUST_USE json_t *deployments_pick(const json_t *deployments, const char *word, struct err *err);
json_t *deployments_busiest(const json_t *deployments, const json_t *endpoint); /* or NULL */

/* Whether it serves a model of ours. Start the schema from zeros, and finish it in either case. */
bool deployment_fetch_schema(struct remote *r, const json_t *deployment, struct schema *schema);
