/* endpoint.h: the parts of a stored Endpoint that follow its deployments. For those that keep
 * deployment.h's invariants; others use that header.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/serving/deployment.h"

/* The entry in "deployedModels", or NULL. */
json_t *endpoint_find_model(const json_t *endpoint, const char *id);
void endpoint_put_model(json_t *endpoint, const json_t *deployed_model); /* keeps its "status" */
void endpoint_drop_model(json_t *endpoint, const char *id);
json_t *endpoint_serving_ids(const json_t *endpoint); /* a new array */

/* That the split adds up, and names only models that serve. That of a new deployment may also name
 * those that are on their way. */
enum split_time { SPLIT_NOW, SPLIT_LATER };
MUST_USE bool endpoint_check_split(struct txn *t, const char *endpoint, const json_t *split,
                                   enum split_time time, struct err *err);

/* Notes on the timeline that the split takes the place of the endpoint's, if they differ. */
void endpoint_note_split(struct txn *t, const json_t *endpoint, const json_t *split);
/* That, and puts it in the endpoint, which the caller then stores. */
void endpoint_put_split(struct txn *t, json_t *endpoint, const json_t *split);

MUST_USE bool endpoint_check_timeout(const json_t *endpoint, struct err *err);
unsigned endpoint_timeout_ms(const json_t *endpoint); /* its inferenceTimeout, or 0 */

MUST_USE bool endpoint_store(struct txn *t, json_t *endpoint, struct err *err); /* and touches it */
