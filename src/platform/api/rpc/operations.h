/* operations.h: long-running operations (google.longrunning), which are stored like resources.
 *
 * OWNER/operations/N is stored under its location, as LOCATION/operations/N, so that it outlives
 * its owner and one list has them all. The document is
 *
 *     {"name", "state": "RUNNING" | "CANCELLING" | "DONE", "labels": {"owner"}, "operation"}
 *
 * where "operation" is the message, in the API version of the call that began it. */
#pragma once
#include "platform/api/rpc/names.h"

#define OPERATION_KEEP_DAYS 30 /* after it has ended */

/* Stores an operation of the call's method that has ended with `response`, which it takes. Returns
 * a new Operation. */
MUST_USE json_t *operation_add_done(const struct rpc *rpc, struct txn *t, const struct name *owner,
                                    json_t *response, struct err *err);
