/* metadata.h: what the files that serve MetadataService share. */
#pragma once
#include "platform/api/rpc/kind.h"
#include "platform/control/metadata/metadata.h"

#define METADATA VERTEX "MetadataService/"

extern const struct kind metadata_store_kind;

/* Deletes the store's nodes of that kind which pass the filter, a few in each transaction so that
 * other writers get their turns. If `sample` is not NULL it only counts them, and adds the first
 * names to that array. */
MUST_USE bool metadata_purge(const struct rpc *rpc, const struct metadata_query *query,
                             json_t *sample, size_t *count, struct err *err);

json_t *context_add_members(struct rpc *rpc, struct err *err);
json_t *context_remove_children(struct rpc *rpc, struct err *err);
json_t *context_query(struct rpc *rpc, struct err *err);
json_t *execution_add_events(struct rpc *rpc, struct err *err);
json_t *execution_query(struct rpc *rpc, struct err *err);
json_t *artifact_query(struct rpc *rpc, struct err *err);
