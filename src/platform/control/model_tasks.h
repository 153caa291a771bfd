/* model_tasks.h: the registry's slow work, each piece on behalf of a pending operation.
 *
 * A task is stored with its operation, and is deleted in the transaction that ends that. One that a
 * restart cuts short starts again. The reconciler also removes the files of deleted versions.
 *
 * Threads: any, inside a transaction. Wake the control loop after the commit. */
#pragma once
#include "platform/control/reconciler.h"
#include "platform/registry/registry.h"

extern const struct reconciler model_task_reconciler;

struct upload_extras {
    const char *uploading_job; /* whose credential made the call; or "" */
    bool is_staged; /* its artifactUri will be deleted, so the version shows its own copy there */
};

/* In each, `operation` is the name that its client has. */
void model_task_upload(struct txn *t, const char *operation, int64_t project_number,
                       const struct new_version *wish, const struct upload_extras *extras);
/* Holds the version until it is done. `uri` is a folder, without a final slash; with "" the files
 * are only compared with their checksums. */
void model_task_export(struct txn *t, const char *operation, int64_t project_number,
                       const char *version, const char *uri);
