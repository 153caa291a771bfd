#include "platform/api/rpc/model_transfers.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "platform/api/rpc/kind.h"
#include "platform/api/rpc/model_names.h"
#include "platform/api/rpc/operations.h"
#include "platform/bucket/sealed.h"
#include "platform/control/lineage/lineage.h"
#include "platform/control/operation.h"
#include "platform/registry/model_rules.h"

#define FOLDER_TITLE_BYTES 128

/* The server reads and writes for the caller, who must be able to do so themselves. */
static bool allow_bucket(struct call *call, const char *uri, bool writes, struct err *err)
{
    const char *permission = call->permission, *resource = call->resource;
    struct project project = call->project;
    struct slice name, ignored;
    struct bucket bucket = {0};
    bool ok = bucket_uri_parse(uri, &name, &ignored, err) &&
              call_allow(call, slice_of(project.id),
                         writes ? "storage.objects.create" : "storage.objects.get", uri, err) &&
              bucket_find_in_project(call->platform->buckets, &project, name, &bucket, err) &&
              (!writes || bucket_check_writable(&bucket, err));
    bucket_fini(&bucket);
    call->permission = permission;
    call->resource = resource;
    return ok;
}

/* A model that the request names beside its parent, which must be in the same project. */
static bool allow_beside(struct rpc *rpc, const char *field, struct model_name *name,
                         struct err *err)
{
    int64_t project = rpc->call->project.number;
    if (!model_name_allow(rpc, rpc_string(rpc, field), "", ONE_REGION, name, err))
        return err_wrap(err, "%s", field);
    return rpc->call->project.number == project ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s must be in the same project as the parent",
                   field);
}

/* The id is chosen here, since the operation is named after its model. */
static bool choose_place(struct rpc *rpc, const struct name *location, struct new_version *wish,
                         struct name *model, struct err *err)
{
    const char *id = rpc_string(rpc, "modelId");
    *wish = (struct new_version){location->text, "", ""};
    if (*rpc_string(rpc, "parentModel")) {
        struct model_name parent;
        if (!allow_beside(rpc, "parentModel", &parent, err))
            return false;
        *model = parent.model;
        wish->parent_model = model->text;
        return !*id || strcmp(id, path_name(model->text)) == 0 ||
               err_set(err, ERR_INVALID_ARGUMENT,
                       "modelId is for a new model, so leave it out when there is a parentModel");
    }
    if (*id && !model_check_id(slice_of(id), err))
        return err_wrap(err, "modelId");
    wish->model_id = *id ? id : name_new_id(rpc->call);
    *model = name_of_child(rpc->call, location, "models", wish->model_id);
    rpc->call->resource = model->text;
    return true;
}

json_t *model_upload_with(struct rpc *rpc, const struct upload_options *options, struct err *err)
{
    struct call *call = rpc->call;
    struct name location, model;
    struct new_version wish;
    if (!kind_allow_parent(rpc, ONE_REGION, &location, err) ||
        !kind_judge(rpc->kind, rpc->resource, err) ||
        !choose_place(rpc, &location, &wish, &model, err))
        return NULL;
    const char *uri = call->detail = json_get_string(rpc->resource, "artifactUri");
    if (*uri && !allow_bucket(call, uri, false, err)) {
        err_prefix(err, "artifactUri");
        return NULL;
    }
    wish.model = rpc->resource;
    wish.provenance = options->provenance;
    wish.may_join = options->may_join;

    struct txn *t = db_begin_write(call->platform->db);
    json_t *operation =
        registry_check(t, &wish, err) ? operation_add_pending(rpc, t, &model, err) : NULL;
    if (operation)
        model_task_upload(t, json_get_string(operation, "name"), call->project.number, &wish,
                          &(struct upload_extras){call->caller.job, options->is_staged});
    return kind_commit(rpc, t, operation, err);
}

json_t *model_upload(struct rpc *rpc, struct err *err)
{
    return model_upload_with(rpc, &(struct upload_options){0}, err);
}

static json_t *add_copy(const struct rpc *rpc, struct txn *t, const struct model_version *source,
                        struct new_version wish, struct err *err)
{
    json_t *model = source->model;
    json_object_del(model, "versionAliases");
    json_object_set_new(model, "originalModelInfo", json_pack("{ss}", "model", source->name));
    json_object_set_new(json_object_get(model, "modelSourceInfo"), "copy", json_true());
    lineage_name_artifact(model, wish.location);
    wish.model = model;
    struct model_version copy;
    json_t *response =
        registry_add_copy(rpc->call->platform->registry, t, &wish, source->name, &copy, err)
            ? json_pack("{ss ss}", "model", json_get_string(copy.model, "name"), "modelVersionId",
                        json_get_string(copy.model, "versionId"))
            : NULL;
    if (response)
        lineage_model_copy(t, source->name, copy.name);
    model_version_fini(&copy);
    return response;
}

json_t *model_copy(struct rpc *rpc, struct err *err)
{
    struct name location, model;
    struct model_name from;
    struct new_version wish;
    if (!kind_allow_parent(rpc, ONE_REGION, &location, err) ||
        !allow_beside(rpc, "sourceModel", &from, err) ||
        !choose_place(rpc, &location, &wish, &model, err))
        return NULL;
    rpc->call->detail = rpc_string(rpc, "sourceModel");
    struct txn *t = db_begin_write(rpc->call->platform->db);
    struct model_version source;
    json_t *response = model_name_fetch(rpc->call, t, &from, &source, err)
                           ? add_copy(rpc, t, &source, wish, err)
                           : NULL;
    model_version_fini(&source);
    return kind_commit(rpc, t, response ? operation_add_done(rpc, t, &model, response, err) : NULL,
                       err);
}

/* Named as Vertex AI names it, but that the display name cannot add a folder or a wildcard. */
static const char *export_folder(struct call *call, const char *prefix, const json_t *model)
{
    char title[FOLDER_TITLE_BYTES + 1];
    snprintf(title, sizeof title, "%s", json_get_string(model, "displayName"));
    title[text_utf8_prefix(slice_of(title))] = '\0';
    for (char *c = title; *c; c++)
        if (isascii(*c) && !isalnum(*c) && !strchr("-_.", *c))
            *c = '_';
    struct slice base = slice_of(prefix);
    slice_take_suffix(&base, SLICE("/"));
    return call_format(call, "%.*s/model-export-%s-%s", (int)base.size, base.data, title,
                       timestamp_format(timestamp_now()).text);
}

static json_t *add_export(const struct rpc *rpc, struct txn *t, const struct name *model,
                          const struct model_version *version, const char *uri, struct err *err)
{
    json_t *operation = operation_add_pending(rpc, t, model, err);
    if (!operation)
        return NULL;
    const char *name = json_get_string(operation, "name");
    model_task_export(t, name, rpc->call->project.number, version->name, uri);
    if (!*uri)
        return operation;
    json_t *told = json_pack("{s{ss}}", "outputInfo", "artifactOutputUri", uri);
    json_object_update(json_object_get(operation, "metadata"), told);
    if (operation_add_metadata(t, name, told, err))
        return operation;
    json_decref(operation);
    return NULL;
}

/* `prefix` is NULL to write nothing. */
static json_t *begin_export(struct rpc *rpc, const struct model_name *name, const char *prefix,
                            struct err *err)
{
    struct call *call = rpc->call;
    struct txn *t = db_begin_write(call->platform->db);
    struct model_version version;
    json_t *operation = NULL;
    if (model_name_fetch(call, t, name, &version, err) &&
        (!prefix || *version.folder.text ||
         err_set(err, ERR_FAILED_PRECONDITION, "%s has no files to export", version.name))) {
        const char *uri = prefix ? export_folder(call, prefix, version.model) : "";
        call->detail = prefix ? uri : "only to verify it";
        operation = add_export(rpc, t, &name->model, &version, uri, err);
    }
    model_version_fini(&version);
    return kind_commit(rpc, t, operation, err);
}

json_t *model_verify(struct rpc *rpc, struct err *err)
{
    struct model_name name;
    return model_name_allow(rpc, rpc_string(rpc, "name"), "", ONE_REGION, &name, err)
               ? begin_export(rpc, &name, NULL, err)
               : NULL;
}

static bool check_output(struct call *call, const char *format, const char *prefix, struct err *err)
{
    if (*format && strcmp(format, MODEL_EXPORT_FORMAT) != 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "outputConfig.exportFormatId is \"%s\", and the only format is "
                       "\"" MODEL_EXPORT_FORMAT "\"",
                       text_shown(slice_of(format)).text);
    return allow_bucket(call, prefix, true, err) ||
           err_wrap(err, "outputConfig.artifactDestination.outputUriPrefix");
}

json_t *model_export(struct rpc *rpc, struct err *err)
{
    const json_t *config = json_object_get(rpc->request, "outputConfig");
    const char *prefix =
        json_get_string(json_object_get(config, "artifactDestination"), "outputUriPrefix");
    struct model_name name;
    if (!model_name_allow(rpc, rpc_string(rpc, "name"), "", ONE_REGION, &name, err) ||
        !check_output(rpc->call, json_get_string(config, "exportFormatId"), prefix, err))
        return NULL;
    return begin_export(rpc, &name, prefix, err);
}
