/* catalog.h: listing, changing and deleting what is in the registry. Names are as for
 * registry_find.
 *
 * A model's display name, description and labels are those of all its versions. A version adds its
 * own description, aliases and labels, and where both have a label the version's counts. */
#pragma once
#include "platform/registry/registry.h"

/* MODEL/versions can be listed like any collection of resources, as can LOCATION/models. */
#define VERSION_COLLECTION "versions"

/* Makes an item of such a list into the Model that registry_find gives. */
void registry_complete(struct txn *t, json_t *model);

/* Sets `version` to the one of the model's that has a resource at `below`, such as /evaluations/1,
 * if any has. */
void registry_find_owner(struct txn *t, const char *model, const char *below, struct path *version);

/* `changes` has the members to set, where null removes one: for a model "displayName",
 * "description" and "labels", and for a version "versionDescription" and "labels". Both fail with
 * ABORTED if `etag` is neither "" nor current. */
MUST_USE bool registry_update_model(struct txn *t, const struct model_version *version,
                                    const json_t *changes, const char *etag, struct err *err);
MUST_USE bool registry_update_version(struct txn *t, const struct model_version *version,
                                      const json_t *changes, const char *etag, struct err *err);

/* Adds each alias, taking it from any other version, or removes one that starts with a dash. */
MUST_USE bool registry_merge_aliases(struct txn *t, const char *version, const json_t *aliases,
                                     struct err *err);

/* Both fail with FAILED_PRECONDITION for what is held, and the second for the default version.
 * The files stay until registry_sweep. */
MUST_USE bool registry_delete_model(struct txn *t, const char *model, struct err *err);
MUST_USE bool registry_delete_version(struct txn *t, const char *version, struct err *err);

bool registry_needs_sweep(struct txn *t);
/* Removes the files that no version has any more. It is slow. `is_stopping` may be NULL. */
MUST_USE bool registry_sweep(struct registry *registry, const atomic_bool *is_stopping,
                             struct err *err);
