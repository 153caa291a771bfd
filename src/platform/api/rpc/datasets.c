/* Tabular datasets, which say where their files are and hold no rows themselves. */
#include "base/text.h"
#include "platform/api/rpc/kind.h"
#include "platform/control/lineage/lineage.h"
#include "platform/db/resources.h"

#define TABULAR_SCHEMA "gs://google-cloud-aiplatform/schema/dataset/metadata/tabular_1.0.0.yaml"

static const struct field_rule rules[] = {
    {"displayName", HONOURED},
    {"description", HONOURED},
    {"labels", HONOURED},
    {"etag", HONOURED, "an update with another etag than the stored one is ABORTED"},
    {"metadataSchemaUri", HONOURED, "only `tabular_1.0.0.yaml`"},
    {"metadata", HONOURED, "only `inputConfig.gcsSource.uri`; a BigQuery source is refused"},
    {"savedQueries", REFUSED, "tabular datasets have no annotations to query"},
    {"encryptionSpec", REFUSED, "there is no Cloud KMS; encrypt the disk that holds the home"},
    {"modelReference", REFUSED, "it is for prompt datasets"},
    {NULL},
};

/* The one member that `object` may have, in either spelling. Gives NULL if it is absent. */
static bool only_member(json_t *object, const char *path, const char *json_name,
                        const char *proto_name, json_t **member, struct err *err)
{
    *member = NULL;
    if (object && !json_is_null(object) && !json_is_object(object))
        return err_set(err, ERR_INVALID_ARGUMENT, "%s must be an object", path);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (strcmp(key, "bigquerySource") == 0 || strcmp(key, "bigquery_source") == 0)
            return err_set(err, ERR_UNIMPLEMENTED,
                           "%s.bigquerySource is not supported: there is no BigQuery here; export "
                           "the table to a bucket, and use gcsSource",
                           path);
        if (*member || (strcmp(key, json_name) != 0 && strcmp(key, proto_name) != 0))
            return err_set(err, ERR_INVALID_ARGUMENT, "%s has \"%s\", and takes only one %s", path,
                           text_shown(slice_of(key)).text, json_name);
        *member = value;
    }
    if (*member && strcmp(json_name, proto_name) != 0) {
        json_object_set(object, json_name, *member);
        json_object_del(object, proto_name);
    }
    return true;
}

static bool check_uris(const json_t *uris, struct err *err)
{
    if (json_array_size(uris) == 0)
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "metadata.inputConfig.gcsSource.uri must be a list of one or more files");
    for (size_t i = 0; i < json_array_size(uris); i++) {
        struct slice uri = json_slice(json_array_get(uris, i)), rest = uri;
        if (!slice_take_prefix(&rest, SLICE("gs://")) || memchr(uri.data, 0, uri.size) ||
            slice_take_until(&rest, '/').size == 0 || rest.size == 0)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "metadata.inputConfig.gcsSource.uri[%zu]: \"%s\" is not like "
                           "gs://BUCKET/FILE",
                           i, text_shown(uri).text);
    }
    return true;
}

/* The metadata's names may come in snake case, but the SDK reads only camel case. */
static bool check(json_t *dataset, struct err *err)
{
    const char *schema = json_get_string(dataset, "metadataSchemaUri");
    if (strcmp(schema, TABULAR_SCHEMA) != 0)
        return err_set(
            err, ERR_UNIMPLEMENTED,
            "metadataSchemaUri: \"%s\" is not supported; the only one is " TABULAR_SCHEMA,
            text_shown(slice_of(schema)).text);
    json_t *input, *source, *uris;
    return only_member(json_object_get(dataset, "metadata"), "metadata", "inputConfig",
                       "input_config", &input, err) &&
           only_member(input, "metadata.inputConfig", "gcsSource", "gcs_source", &source, err) &&
           only_member(source, "metadata.inputConfig.gcsSource", "uri", "uri", &uris, err) &&
           (!source || check_uris(uris, err));
}

static void record(const struct rpc *rpc, struct txn *t, json_t *dataset)
{
    lineage_name_artifact(dataset, json_get_string(dataset, "name"));
    resource_amend(t, dataset);
    lineage_dataset(t, rpc->call->platform->buckets, dataset);
}

static const struct kind kind = {
    .collection = "datasets",
    .type = VERTEX "Dataset",
    .rules = rules,
    .updatable = (const char *const[]){"displayName", "description", "labels", NULL},
    .check = check,
    .record = record,
};

#define DATASETS VERTEX "DatasetService/"

static const struct rpc_method methods[] = {
    {DATASETS "CreateDataset", "aiplatform.datasets.create", standard_create, standard_rules,
     "The files are not read, and need not exist yet."},
    {DATASETS "GetDataset", "aiplatform.datasets.get", standard_get, standard_rules},
    {DATASETS "ListDatasets", "aiplatform.datasets.list", standard_list, standard_rules},
    {DATASETS "UpdateDataset", "aiplatform.datasets.update", standard_update, standard_rules,
     "Changes `displayName`, `description` and `labels`."},
    {DATASETS "DeleteDataset", "aiplatform.datasets.delete", standard_delete, standard_rules,
     "The files stay."},
    {NULL},
};

const struct rpc_service dataset_service = {"Datasets", methods, &kind};
