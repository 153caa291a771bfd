/* nodes.h: nodes and their names, for this folder and for the API that serves it. */
#pragma once
#include "platform/control/metadata/metadata.h"

#define PROPERTY_MAX_INDEXED_BYTES 256

struct node {
    int64_t id, store;
    enum metadata_kind kind;
};

MUST_USE bool node_find(struct txn *t, const char *name, struct node *node, struct err *err);
json_t *node_get(struct txn *t, int64_t id);             /* a new copy, or NULL */
void node_amend_parents(struct txn *t, int64_t context); /* after its edges have changed */

int64_t node_key(struct txn *t, struct slice name); /* the key of any resource, or 0 */
struct slice node_store(const char *name);
const char *node_collection(enum metadata_kind kind);

/* `name` with the project's number in place of its id. It is unchanged if there is no such project,
 * and empty if it is too long to be a name. */
struct metadata_name node_stored_name(struct txn *t, const char *name);
