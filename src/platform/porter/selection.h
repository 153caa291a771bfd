/* selection.h: the objects that a replica's names (executor/wanted.h) stand for. */
#pragma once
#include "platform/porter/errand.h"

/* Adds them, and makes the folders that the replica will expect for its outputs. `sizes` is an
 * object, which gets the bytes of each name that stands for any. */
MUST_USE bool selection_gather(const struct errand *e, struct inventory *objects, json_t *sizes,
                               struct err *err);

/* The latter alone, for buckets that are mounted. */
void selection_make_folders(const struct errand *e);

/* Warns of the objects that the end of the replica's log names, and that it did not have. */
void selection_explain_failure(const struct errand *e);

/* As mkdir -p, in the porter's folder, for whichever user the replica is. */
MUST_USE bool selection_make_parents(const struct errand *e, const char *uri, struct err *err);
