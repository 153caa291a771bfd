/* pull.h: gets a replica's image into the engine's store. It runs in the keeper.
 *
 * Invariants:
 *  1. All projects share that store, so a project runs an image from it only if the registry has
 *     given that digest to that project. A file under the plan's `grants` records so.
 *  2. Whoever resolves a tag holds its lock, and leaves the digest in the plan's `pin` for the
 * other replicas of its lineage, until the server has stored it. */
#pragma once
#include "runner/image.h"
#include "runner/steps.h"

/* `*digest` is the registry's, or the id of an image that comes from no registry. */
MUST_USE bool pull_image(struct steps *s, struct image *image, const char **digest,
                         struct err *err);
