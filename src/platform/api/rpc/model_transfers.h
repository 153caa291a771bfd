/* model_transfers.h: the methods that bring a model's files in and out. */
#pragma once
#include "platform/api/rpc/rpc.h"
#include "platform/control/model_tasks.h"

json_t *model_upload(struct rpc *rpc, struct err *err);
json_t *model_copy(struct rpc *rpc, struct err *err);
json_t *model_export(struct rpc *rpc, struct err *err);

/* An ExportModel that writes nothing, and so only compares the files with their checksums. */
json_t *model_verify(struct rpc *rpc, struct err *err);

/* What only our own route can add to an UploadModel. */
struct upload_options {
    bool may_join, is_staged; /* see new_version and upload_extras */
    const json_t *provenance; /* may be NULL */
};

json_t *model_upload_with(struct rpc *rpc, const struct upload_options *options, struct err *err);
