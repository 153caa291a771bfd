/* registry.h: models, their versions, and the files behind each.
 *
 * Invariants:
 *  1. A version's files are a copy that nothing can change, with a SHA-256 for each.
 *  2. No two versions of a model ever have the same number, even after a deletion.
 *  3. Exactly one version of a model has the alias "default".
 *
 * Threads: any. */
#pragma once
#include <stdatomic.h>

#include "base/file.h"
#include "platform/bucket/buckets.h"

struct registry;

/* Keeps the files under `folder`, and clears away copies that a crash left unfinished. */
MUST_USE struct registry *registry_open(struct db *db, struct buckets *buckets, const char *folder,
                                        struct err *err);
void registry_close(struct registry *registry); /* accepts NULL */

struct model_version {
    char name[320];        /* projects/123/locations/L/models/M@V, with V a number */
    json_t *model;         /* the Model, in canonical form, whose "name" has no @ */
    struct path folder;    /* of its files; "" if it has none */
    char storage_uri[256]; /* the same files through the Storage API, read-only; or "" */
    /* {"job", "data": [{"uri", ...}], "image", "packages": {NAME: VERSION}}, or those known. */
    json_t *provenance;
};

/* `name` has the project's number, and ends in M, M@NUMBER or M@ALIAS. Fails with NOT_FOUND. Finish
 * the version in either case. */
MUST_USE bool registry_find(const struct registry *registry, struct txn *t, const char *name,
                            struct model_version *version, struct err *err);
void model_version_fini(struct model_version *version);

/* A new array of a version's files, in the order of their names: {"name", "size", "sha256"}. */
json_t *registry_files(struct txn *t, const char *version);

/* Keeps a version from being deleted, on behalf of the resource `holder`, which a refusal names.
 * `use` tells apart several holds of one holder. A hold goes when its holder is deleted. */
void registry_hold(struct txn *t, const char *version, const char *holder, const char *use);
void registry_release(struct txn *t, const char *holder, const char *use);

/* A version is added in two steps: the slow copy, outside any transaction, and then its record. */
struct artifact;

/* Copies what lies at a gs:// URI of the project: a folder, or one file. A URI of "" gives an
 * artifact with no files. Fails with NOT_FOUND if nothing is there, with ABORTED if it changes
 * meanwhile, and with CANCELLED once `is_stopping`, which may be NULL, is set. */
MUST_USE struct artifact *artifact_copy(struct registry *registry, const struct project *project,
                                        const char *uri, const atomic_bool *is_stopping,
                                        struct err *err);
const json_t *artifact_files(const struct artifact *artifact); /* as registry_files gives them */
struct path artifact_uri(const struct artifact *artifact); /* the storage_uri that it will have */
int64_t artifact_written_us(const struct artifact *artifact); /* when its source last changed */
/* The metrics that one of our own models holds, as a ModelEvaluation; or NULL. */
json_t *artifact_evaluation(const struct artifact *artifact);
/* Call it after the transaction has ended. It deletes the files unless a version has them. */
void artifact_free(struct artifact *artifact); /* accepts NULL */

struct new_version {
    const char *location;     /* projects/123/locations/L */
    const char *parent_model; /* to add a version to that; otherwise "" */
    const char *model_id;     /* for a new model; "" to have one chosen */
    const json_t *model;      /* as the caller gave it, once model_check (model_rules.h) passes */
    const json_t *provenance; /* may be NULL; what the files say of themselves is added */
    bool may_join;            /* a model that has `model_id` already gets another version */
};

/* What registry_add would refuse, so that a caller can find out before the slow part. */
MUST_USE bool registry_check(struct txn *t, const struct new_version *wish, struct err *err);
MUST_USE bool registry_add(struct txn *t, const struct new_version *wish, struct artifact *artifact,
                           struct model_version *version, struct err *err);

/* Adds a version that has the files and the provenance of `source`, in the same project. */
MUST_USE bool registry_add_copy(const struct registry *registry, struct txn *t,
                                const struct new_version *wish, const char *source,
                                struct model_version *version, struct err *err);

/* Stores a ModelEvaluation of a version, and sets its "name". */
MUST_USE bool registry_add_evaluation(struct txn *t, const char *version, json_t *evaluation,
                                      struct err *err);
