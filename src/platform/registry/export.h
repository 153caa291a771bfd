/* export.h: reading a version's files back, and comparing each with its checksum on the way.
 *
 * Threads: any but the network loop, with no transaction open. Both calls are slow, so hold the
 * version meanwhile. `files` is what registry_files gave. */
#pragma once
#include "platform/registry/registry.h"

#define DAMAGE_MAX_BYTES (64 * KIB)

/* Writes in `damage` a message that names the files that are missing, changed or not the version's,
 * and leaves it empty if all is well. Fails only if it is stopped. */
MUST_USE bool version_verify(const struct model_version *version, const json_t *files,
                             const atomic_bool *is_stopping, struct buf *damage, struct err *err);

/* Writes the files into the folder `uri` of the project. It may be repeated. Fails with DATA_LOSS
 * at a damaged file, which is never written. */
MUST_USE bool version_export(struct registry *registry, const struct model_version *version,
                             const json_t *files, const struct project *project, const char *uri,
                             const atomic_bool *is_stopping, struct err *err);

/* Removes what an export that failed has written, as far as it can. */
void version_unexport(struct registry *registry, const json_t *files, const struct project *project,
                      const char *uri);
