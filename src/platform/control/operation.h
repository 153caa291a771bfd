/* operation.h: long-running operations (google.longrunning), which are stored like resources.
 *
 * OWNER/operations/N is stored under its location, as LOCATION/operations/N, so that it outlives
 * its owner and one list has them all. The document is
 *
 *     {"name", "state": "RUNNING" | "CANCELLING" | "DONE", "labels": {"owner"}, "operation"}
 *
 * where "operation" is the message, in the API version of the call that began it. Until it is done,
 * "isBeta" and "responseType" say how to write its response.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "base/file.h"
#include "platform/db/db.h"
#include "platform/schema/schema.h"

#define OPERATION_COLLECTION "operations"

const struct message_type *operation_type(void);
struct path operation_stored_name(const char *name);

/* The document of one that has just begun. `owner` is the name of that, below its location. */
json_t *operation_new(const char *name, const char *owner, const struct method_facts *method,
                      enum api_version version);
/* Takes `response`, which is in canonical form and has no "@type". */
void operation_set_response(json_t *document, json_t *response);
bool operation_is_done(const json_t *document);

/* For a stored one, by either name. One that is "", gone or already done is left alone. */
MUST_USE bool operation_succeed(struct txn *t, const char *name, json_t *response, struct err *err);
MUST_USE bool operation_fail(struct txn *t, const char *name, enum err_code code,
                             const char *message, struct err *err);
/* Takes `members`, which are spelt alike in every API version. */
MUST_USE bool operation_add_metadata(struct txn *t, const char *name, json_t *members,
                                     struct err *err);
bool operation_is_cancelling(struct txn *t, const char *name);
