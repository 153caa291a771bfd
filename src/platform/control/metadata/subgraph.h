/* subgraph.h: Google's three lineage queries. Each gives a new LineageSubgraph, and fails with
 * NOT_FOUND, or with FAILED_PRECONDITION if that would be too large.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/metadata/metadata.h"

#define SUBGRAPH_MAX_COUNT 1000 /* of artifacts, of executions and of events, as at Google */

/* Its artifacts and executions, and the events between them. */
MUST_USE json_t *subgraph_of_context(struct txn *t, const char *context, struct err *err);

/* Itself, and what it read and wrote. */
MUST_USE json_t *subgraph_of_execution(struct txn *t, const char *execution, struct err *err);

/* What lies within that many events of it, either way; 0 is no limit. The walk does not enter
 * another artifact that fails the filter (query.h). */
MUST_USE json_t *subgraph_of_artifact(struct txn *t, const char *artifact, int64_t max_hops,
                                      const char *filter, struct err *err);
