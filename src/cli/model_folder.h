/* model_folder.h: a model's files on this machine or in a bucket, on their way to the registry. */
#pragma once
#include "cli/remote.h"
#include "platform/registry/frameworks.h"
#include "storage/store.h"

struct model_folder {
    struct store store;
    struct inventory files;
    size_t prefix_size; /* of their names, before the part that the version keeps */
    struct path title;  /* the folder's own name, or a lone file's without its suffix */
    struct path uri;    /* where the server can read them, once they are staged if need be */
    bool is_staged;
};

/* `name` is a folder or one file, as a path or a URI. Close it in either case. */
MUST_USE bool model_folder_open(struct model_folder *folder, struct remote *r, const char *name,
                                struct err *err);
void model_folder_close(struct model_folder *folder); /* removes what was staged */

/* Fails as framework_detect does. */
MUST_USE const struct model_framework *model_folder_detect(const struct model_folder *folder,
                                                           struct err *err);

/* Copies files that the server cannot read to the project's staging bucket. */
MUST_USE bool model_folder_stage(struct model_folder *folder, struct remote *r, struct err *err);
