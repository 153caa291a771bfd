/* metadata.h: Vertex ML Metadata: artifacts, contexts and executions, and the edges between them.
 *
 *     struct metadata_name store = metadata_default_store(t, job_name);
 *     struct metadata_name run = metadata_name(store.text, METADATA_CONTEXT, "census-1");
 *     json_t *context = metadata_ensure(
 *         t, run.text, json_pack("{ss}", "schemaTitle", "system.ExperimentRun"), err);
 *
 * A node is a resource (db/resources.h) in the form of Google's message, so resource_get reads one.
 * Write it only through these functions. Names are stored ones, with the project's number. The
 * tables in db/migrations/4-metadata.sql may be read and referred to.
 *
 * Invariants:
 *  1. An edge joins two nodes of one store, and goes when either does.
 *  2. No context is its own descendant, and its "parentContexts" always names its parents.
 *  3. Adding an edge that is there changes nothing, and no edge changes a node's etag.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/db/resources_list.h"

#define METADATA_MAX_PARENTS 10

enum metadata_kind { METADATA_ARTIFACT, METADATA_CONTEXT, METADATA_EXECUTION }; /* stored */
enum metadata_role { METADATA_INPUT, METADATA_OUTPUT };                         /* stored */

struct metadata_name {
    char text[512];
};

/* The store "default" of the location that `resource` is or lies in. The first only names it. The
 * second also creates it if need be, and so takes a transaction that writes. */
struct metadata_name metadata_default_store_name(const char *resource);
struct metadata_name metadata_default_store(struct txn *t, const char *resource);

/* `id` is up to 128 letters, digits, dashes and underscores, or NULL for a new one. */
struct metadata_name metadata_name(const char *store, enum metadata_kind kind, const char *id);

/* Its key in the tables, or 0 if there is no such node. */
int64_t metadata_id(struct txn *t, const char *name);

/* These three take `fields`, and return a new copy of the node as it is stored. */

/* Fails with ALREADY_EXISTS, or with NOT_FOUND if the store does not exist. */
MUST_USE json_t *metadata_create(struct txn *t, const char *name, json_t *fields, struct err *err);
/* The same, but one that exists is returned as it is. */
MUST_USE json_t *metadata_ensure(struct txn *t, const char *name, json_t *fields, struct err *err);
/* Sets those fields, and of "metadata" only the members that are given. Fails with NOT_FOUND. */
MUST_USE json_t *metadata_merge(struct txn *t, const char *name, json_t *fields, struct err *err);

/* metadata_create for an artifact, which gives it an id. But if it stands for a model version, an
 * endpoint or a dataset (by "metadata"."resourceName") that has an artifact already, it is merged
 * into that one, so that a pipeline's lineage joins what is recorded by itself (lineage.h). */
MUST_USE json_t *metadata_record_artifact(struct txn *t, const char *store, json_t *fields,
                                          struct err *err);

/* Stores a node that was read and changed, and renews its times and etag. Fails with NOT_FOUND. */
MUST_USE bool metadata_update(struct txn *t, json_t *node, struct err *err);

void metadata_delete(struct txn *t, const char *name); /* a context's members stay */
bool metadata_delete_unchanged(struct txn *t, const char *name, const char *etag); /* if so */

/* Puts an artifact, an execution or a child context into a context. Fails with NOT_FOUND, or with
 * INVALID_ARGUMENT for two stores, a cycle or too many parents. */
MUST_USE bool metadata_add_member(struct txn *t, const char *context, const char *member,
                                  struct err *err);
MUST_USE bool metadata_remove_member(struct txn *t, const char *context, const char *member,
                                     struct err *err);

/* Says that an execution read or wrote an artifact. `labels` may be NULL. Fails as above. */
MUST_USE bool metadata_add_event(struct txn *t, const char *execution, enum metadata_role role,
                                 const char *artifact, const json_t *labels, struct err *err);

/* A new array of a context's members of that kind, oldest first. */
json_t *metadata_members(struct txn *t, const char *context, enum metadata_kind kind);

struct metadata_query {
    const char *store; /* its location may be "-" */
    enum metadata_kind kind;
    /* In Google's grammar; either may be NULL. */
    const char *filter, *order_by;
    const json_t *after;         /* the `next` of the page before, or NULL */
    size_t max_count, max_bytes; /* 0 is no limit */
};

/* Newest first, unless it asks otherwise. Fails with INVALID_ARGUMENT. End with page_fini. */
MUST_USE bool metadata_list(struct txn *t, const struct metadata_query *query, struct page *page,
                            struct err *err);
