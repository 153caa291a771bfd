/* Tensorboards, and their experiments, runs and time series, as resources. */
#include "platform/api/rpc/tensorboards.h"

#include <inttypes.h>

#include "base/timestamp.h"
#include "platform/bucket/provided.h"
#include "platform/control/tensorboard/tensorboard.h"

#define MAX_BATCH 1000
#define MAX_PLUGIN_DATA_BYTES 65536

static bool admit(const struct rpc *rpc, struct txn *t, json_t *resource, struct err *err)
{
    return tensorboard_admit(t, resource, err);
}

static bool revise(const struct rpc *rpc, struct txn *t, const json_t *stored, json_t *updated,
                   struct err *err)
{
    return tensorboard_revise(t, updated, err);
}

static bool check_time_series(json_t *series, struct err *err)
{
    return json_string_length(json_object_get(series, "pluginData")) <=
               4 * (size_t)DIV_CEIL(MAX_PLUGIN_DATA_BYTES, 3) ||
           err_set(err, ERR_INVALID_ARGUMENT, "pluginData may have at most %d bytes",
                   MAX_PLUGIN_DATA_BYTES);
}

static const struct field_rule tensorboard_rules[] = {
    {"displayName", HONOURED},
    {"description", HONOURED},
    {"etag", HONOURED},
    {"labels", HONOURED},
    {"isDefault", HONOURED, "the region's earlier default stops being one"},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {NULL},
};

static const struct field_rule experiment_rules[] = {
    {"displayName", HONOURED}, {"description", HONOURED}, {"etag", HONOURED},
    {"labels", HONOURED},      {"source", HONOURED},      {NULL},
};

static const struct field_rule run_rules[] = {
    {"displayName", HONOURED},
    {"description", HONOURED},
    {"etag", HONOURED},
    {"labels", HONOURED},
    {NULL},
};

static const struct field_rule time_series_rules[] = {
    {"displayName", HONOURED},
    {"description", HONOURED},
    {"etag", HONOURED},
    {"valueType", HONOURED},
    {"pluginName", HONOURED},
    {"pluginData", HONOURED},
    {NULL},
};

static const char *const descriptive[] = {"displayName", "description", "labels", NULL};

static const struct kind tensorboard_kind = {
    .collection = "tensorboards",
    .type = VERTEX "Tensorboard",
    .rules = tensorboard_rules,
    .updatable = (const char *const[]){"displayName", "description", "labels", "isDefault", NULL},
    .admit = admit,
    .revise = revise,
};

static const struct kind experiment_kind = {
    .collection = "experiments",
    .parent = &tensorboard_kind,
    .type = VERTEX "TensorboardExperiment",
    .rules = experiment_rules,
    .updatable = descriptive,
};

static const struct kind run_kind = {
    .collection = "runs",
    .parent = &experiment_kind,
    .type = VERTEX "TensorboardRun",
    .rules = run_rules,
    .updatable = descriptive,
    .admit = admit,
    .revise = revise,
};

static const struct kind time_series_kind = {
    .collection = "timeSeries",
    .parent = &run_kind,
    .type = VERTEX "TensorboardTimeSeries",
    .rules = time_series_rules,
    .updatable = (const char *const[]){"displayName", "description", "pluginData", NULL},
    .check = check_time_series,
    .admit = admit,
    .revise = revise,
};

/* What changes with every write is not stored in the resource, but added as it is read. */

static void add_run_count(struct txn *t, json_t *tensorboard)
{
    int64_t count = tensorboard_count_runs(t, json_get_string(tensorboard, "name"));
    if (count)
        json_object_set_new(tensorboard, "runCount", json_integer(count));
}

static void add_extent(struct txn *t, json_t *series)
{
    const char *type = json_get_string(series, "valueType");
    struct series_facts facts =
        series_facts(t, series_find(t, json_get_string(series, "name"), type));
    if (!facts.count)
        return;
    json_t *extent = json_pack("{ss}", "maxWallTime", timestamp_format(facts.high_time_us).text);
    if (facts.latest.step)
        json_object_set_new(extent, "maxStep", json_sprintf("%" PRId64, facts.latest.step));
    if (strcmp(type, "BLOB_SEQUENCE") == 0 && facts.highest.value > 0)
        json_object_set_new(extent, "maxBlobSequenceLength",
                            json_sprintf("%.0f", facts.highest.value));
    json_object_set_new(series, "metadata", extent);
}

static bool complete(struct rpc *rpc, json_t *items, struct err *err)
{
    const struct platform *platform = rpc->call->platform;
    bool are_tensorboards = rpc->kind == &tensorboard_kind;
    struct txn *t = db_begin_read(platform->db);
    for (size_t i = 0; i < json_array_size(items); i++)
        (are_tensorboards ? add_run_count : add_extent)(t, json_array_get(items, i));
    bool ok = db_end(t, true, err);
    for (size_t i = 0; ok && are_tensorboards && i < json_array_size(items); i++)
        ok = provided_bucket_ready(
            platform->buckets, json_get_string(json_array_get(items, i), "blobStoragePathPrefix"),
            err);
    return ok;
}

static json_t *keep_if(bool ok, json_t *response)
{
    if (!ok)
        json_decref(response);
    return ok ? response : NULL;
}

static json_t *complete_one(struct rpc *rpc, json_t *response, json_t *resource, struct err *err)
{
    json_t *items = response ? json_pack("[O]", resource) : NULL;
    bool ok = items && complete(rpc, items, err);
    json_decref(items);
    return keep_if(ok, response);
}

static json_t *create_tensorboard(struct rpc *rpc, struct err *err)
{
    json_t *operation = standard_create(rpc, err);
    return complete_one(rpc, operation, json_object_get(operation, "response"), err);
}

static json_t *get(struct rpc *rpc, struct err *err)
{
    json_t *resource = standard_get(rpc, err);
    return complete_one(rpc, resource, resource, err);
}

/* The read mask waits until the items are complete. */
static json_t *list(struct rpc *rpc, struct err *err)
{
    json_t *mask = json_string(rpc_string(rpc, "readMask"));
    json_object_del(rpc->request, "readMask");
    json_t *page = standard_list(rpc, err);
    json_object_set_new(rpc->request, "readMask", mask);
    json_t *items = json_object_get(page, rpc->kind == &tensorboard_kind ? "tensorboards"
                                                                         : "tensorboardTimeSeries");
    return keep_if(page && complete(rpc, items, err) && kind_present_all(rpc, items, err), page);
}

bool tensorboard_allow_within(struct rpc *rpc, const struct name *outer, const char *text,
                              const char *pattern, struct name *name, struct err *err)
{
    if (!name_allow(rpc, text, pattern, ONE_REGION, name, err))
        return false;
    rpc->call->resource = outer->text;
    struct slice rest = slice_of(name->text);
    return (slice_take_prefix(&rest, slice_of(outer->text)) && (!rest.size || *rest.data == '/')) ||
           err_set(err, ERR_INVALID_ARGUMENT, "%s is not in %s", name->text, outer->text);
}

struct batch {
    const char *parent_pattern;
    const char *field, *id_field; /* of each request */
    const char *answer_field;
};

/* Names the request's resource, and adds it to `made`. */
static bool prepare(struct rpc *rpc, const struct batch *batch, const struct name *experiment,
                    const json_t *request, json_t *made, struct err *err)
{
    json_t *resource = json_object_get(request, batch->field);
    const char *id = json_get_string(request, batch->id_field);
    struct name parent;
    if (!resource)
        return err_set(err, ERR_INVALID_ARGUMENT, "%s is required", batch->field);
    if (!tensorboard_allow_within(rpc, experiment, json_get_string(request, "parent"),
                                  batch->parent_pattern, &parent, err) ||
        !kind_judge(rpc->kind, resource, err) || (*id && !name_check_id(slice_of(id), err)))
        return false;
    struct name name =
        name_of_child(rpc->call, &parent, rpc->kind->collection, *id ? id : name_new_id(rpc->call));
    json_object_set_new(resource, "name", json_string(name.text));
    json_array_append(made, resource);
    return true;
}

static json_t *create_batch(struct rpc *rpc, const struct batch *batch, struct err *err)
{
    const json_t *requests = json_object_get(rpc->request, "requests");
    struct name experiment;
    json_t *made = json_array(), *response = json_pack("{so}", batch->answer_field, made);
    bool ok = name_allow(rpc, rpc_string(rpc, "parent"), EXPERIMENT_PATTERN, ONE_REGION,
                         &experiment, err) &&
              (json_array_size(requests) <= MAX_BATCH ||
               err_set(err, ERR_INVALID_ARGUMENT, "create at most %d in one batch", MAX_BATCH));
    for (size_t i = 0; ok && i < json_array_size(requests); i++)
        ok = prepare(rpc, batch, &experiment, json_array_get(requests, i), made, err) ||
             err_wrap(err, "requests[%zu]", i);
    if (!ok)
        return keep_if(false, response);
    struct txn *t = db_begin_write(rpc->call->platform->db);
    for (size_t i = 0; ok && i < json_array_size(made); i++)
        ok = tensorboard_insert(t, json_array_get(made, i), err) ||
             err_wrap(err, "requests[%zu]", i);
    return kind_commit(rpc, t, keep_if(ok, response), err);
}

static json_t *create_runs(struct rpc *rpc, struct err *err)
{
    static const struct batch runs = {EXPERIMENT_PATTERN, "tensorboardRun", "tensorboardRunId",
                                      "tensorboardRuns"};
    return create_batch(rpc, &runs, err);
}

static json_t *create_many_series(struct rpc *rpc, struct err *err)
{
    static const struct batch series = {RUN_PATTERN, "tensorboardTimeSeries",
                                        "tensorboardTimeSeriesId", "tensorboardTimeSeries"};
    return create_batch(rpc, &series, err);
}

static const struct field_rule create_rules[] = {
    {"parent", HONOURED},
    {"requests", HONOURED},
    {"tensorboardRunId", HONOURED},
    {"tensorboardExperimentId", HONOURED},
    {"tensorboardTimeSeriesId", HONOURED},
    {NULL},
};

#define ALL_OR_NONE "Up to 1,000 at once, all or none."

static const struct rpc_method tensorboard_methods[] = {
    {TENSORBOARDS "CreateTensorboard", "aiplatform.tensorboards.create", create_tensorboard,
     standard_rules, "A project's first one makes a bucket for blobs."},
    {TENSORBOARDS "GetTensorboard", "aiplatform.tensorboards.get", get, standard_rules},
    {TENSORBOARDS "ListTensorboards", "aiplatform.tensorboards.list", list, standard_rules},
    {TENSORBOARDS "UpdateTensorboard", "aiplatform.tensorboards.update", standard_update,
     standard_rules},
    {TENSORBOARDS "DeleteTensorboard", "aiplatform.tensorboards.delete", standard_delete,
     standard_rules, "All that is in it goes too. Its blobs stay in their bucket."},
    {NULL},
};

static const struct rpc_method experiment_methods[] = {
    {TENSORBOARDS "CreateTensorboardExperiment", "aiplatform.tensorboardExperiments.create",
     standard_create, create_rules},
    {TENSORBOARDS "GetTensorboardExperiment", "aiplatform.tensorboardExperiments.get", standard_get,
     standard_rules},
    {TENSORBOARDS "ListTensorboardExperiments", "aiplatform.tensorboardExperiments.list",
     standard_list, standard_rules},
    {TENSORBOARDS "UpdateTensorboardExperiment", "aiplatform.tensorboardExperiments.update",
     standard_update, standard_rules},
    {TENSORBOARDS "DeleteTensorboardExperiment", "aiplatform.tensorboardExperiments.delete",
     standard_delete, standard_rules},
    {NULL},
};

static const struct rpc_method run_methods[] = {
    {TENSORBOARDS "CreateTensorboardRun", "aiplatform.tensorboardRuns.create", standard_create,
     create_rules, "Its display name must be its own within the experiment."},
    {TENSORBOARDS "BatchCreateTensorboardRuns", "aiplatform.tensorboardRuns.batchCreate",
     create_runs, create_rules, ALL_OR_NONE},
    {TENSORBOARDS "GetTensorboardRun", "aiplatform.tensorboardRuns.get", standard_get,
     standard_rules},
    {TENSORBOARDS "ListTensorboardRuns", "aiplatform.tensorboardRuns.list", standard_list,
     standard_rules},
    {TENSORBOARDS "UpdateTensorboardRun", "aiplatform.tensorboardRuns.update", standard_update,
     standard_rules},
    {TENSORBOARDS "DeleteTensorboardRun", "aiplatform.tensorboardRuns.delete", standard_delete,
     standard_rules},
    {NULL},
};

static const struct rpc_method time_series_methods[] = {
    {TENSORBOARDS "CreateTensorboardTimeSeries", "aiplatform.tensorboardTimeSeries.create",
     standard_create, create_rules, "Its display name must be its own within the run."},
    {TENSORBOARDS "BatchCreateTensorboardTimeSeries",
     "aiplatform.tensorboardTimeSeries.batchCreate", create_many_series, create_rules, ALL_OR_NONE},
    {TENSORBOARDS "GetTensorboardTimeSeries", "aiplatform.tensorboardTimeSeries.get", get,
     standard_rules},
    {TENSORBOARDS "ListTensorboardTimeSeries", "aiplatform.tensorboardTimeSeries.list", list,
     standard_rules},
    {TENSORBOARDS "UpdateTensorboardTimeSeries", "aiplatform.tensorboardTimeSeries.update",
     standard_update, standard_rules},
    {TENSORBOARDS "DeleteTensorboardTimeSeries", "aiplatform.tensorboardTimeSeries.delete",
     standard_delete, standard_rules},
    {NULL},
};

const struct rpc_service tensorboard_service = {"Tensorboards", tensorboard_methods,
                                                &tensorboard_kind};
const struct rpc_service tensorboard_experiment_service = {"Tensorboard experiments",
                                                           experiment_methods, &experiment_kind};
const struct rpc_service tensorboard_run_service = {"Tensorboard runs", run_methods, &run_kind};
const struct rpc_service time_series_service = {"Tensorboard time series", time_series_methods,
                                                &time_series_kind};
