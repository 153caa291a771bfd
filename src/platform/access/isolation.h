/* isolation.h: which projects are cut off from every network but the server.
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/access/access.h"

bool isolation_holds(struct txn *t, int64_t project_number);
void isolation_set(struct txn *t, int64_t project_number, bool is_isolated);

/* The server is all that an isolated job can reach, so it must not be its way to other hosts. Fails
 * with PERMISSION_DENIED for any credential that is confined to such a project. */
MUST_USE bool isolation_permits_tunnel(struct txn *t, const struct caller *caller, struct err *err);
