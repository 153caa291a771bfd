/* importer.h: the step that runs nothing, and makes an artifact of what is at a URI already.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "platform/control/kfp/step/record.h"

/* New outputs (see step.h) for settled `inputs`. The artifact has a name only if the store has one
 * of that URI, type and metadata, and `reimport` is off. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *importer_run(struct txn *t, struct buckets *buckets, const struct step *step,
                              const json_t *inputs, struct err *err);
