/* The components for tabular datasets and AutoML. Google's call its SDK, so their arguments are the
 * SDK's, and these make of them the requests that it would. */
#include "cli/component/launchers.h"
#include "cli/component/payload.h"

#define SCHEMAS "gs://google-cloud-aiplatform/schema/"
#define USUAL_BUDGET 1000

enum argument_kind { AS_TEXT, AS_VALUE };

/* Where an argument goes in a request. Tables end in one without an argument, and later rows win.
 */
struct placing {
    const char *argument, *path;
    enum argument_kind kind;
};

/* A number, list or dictionary as JSON, or Python's True or False. */
static json_t *read_value(const char *text)
{
    struct slice word = slice_of(text);
    if (slice_is_word(word, "true") || slice_is_word(word, "false"))
        return json_boolean(slice_is_word(word, "true"));
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    return value ? value : json_string(text);
}

/* Takes `value`. The names in `path` are joined by dots. */
static void place(json_t *object, const char *path, json_t *value)
{
    struct slice rest = slice_of(path), key = slice_take_until(&rest, '.');
    for (; rest.size; key = slice_take_until(&rest, '.')) {
        if (!json_object_getn(object, key.data, key.size))
            json_object_setn_new(object, key.data, key.size, json_object());
        object = json_object_getn(object, key.data, key.size);
    }
    json_object_setn_new(object, key.data, key.size, value);
}

static void place_all(const struct launch *l, const struct placing *placings, json_t *request)
{
    for (const struct placing *p = placings; p->argument; p++) {
        const char *text = launch_argument(l, p->argument);
        if (*text)
            place(request, p->path, p->kind == AS_TEXT ? json_string(text) : read_value(text));
    }
}

static const struct placing dataset_placings[] = {
    {"method.display_name", "displayName"},
    {"method.bq_source", "metadata.inputConfig.bigquerySource.uri"},
    {"method.labels", "labels", AS_VALUE},
    {"method.encryption_spec_key_name", "encryptionSpec.kmsKeyName"},
    {NULL},
};

bool launch_dataset_create(struct launch *l, struct err *err)
{
    json_t *dataset = l->payload;
    place(dataset, "metadataSchemaUri", json_string(SCHEMAS "dataset/metadata/tabular_1.0.0.yaml"));
    place_all(l, dataset_placings, dataset);
    json_t *source = read_value(launch_argument(l, "method.gcs_source"));
    if (!json_object_get(dataset, "metadata"))
        place(dataset, "metadata.inputConfig.gcsSource.uri",
              json_is_array(source) ? json_incref(source) : json_pack("[O]", source));
    json_decref(source);
    launch_label(l, dataset);
    json_t *begun = launch_change(l, "POST", launch_path(l, "method.", "datasets"), dataset, err);
    const json_t *response = json_object_get(launch_await_operation(l, begun, err), "response");
    if (response)
        launch_output_resource(l, "dataset", json_get_string(response, "name"));
    return response != NULL;
}

#define TASK "trainingTaskInputs."
#define FRACTIONS "inputDataConfig.fractionSplit."
#define MODEL "modelToUpload."

static const struct placing automl_placings[] = {
    {"init.display_name", "displayName"},
    {"init.labels", "labels", AS_VALUE},
    {"init.training_encryption_spec_key_name", "encryptionSpec.kmsKeyName"},

    {"init.optimization_prediction_type", TASK "predictionType"},
    {"init.optimization_objective", TASK "optimizationObjective"},
    {"init.optimization_objective_recall_value", TASK "optimizationObjectiveRecallValue", AS_VALUE},
    {"init.optimization_objective_precision_value", TASK "optimizationObjectivePrecisionValue",
     AS_VALUE},
    {"init.column_transformations", TASK "transformations", AS_VALUE},
    {"method.target_column", TASK "targetColumn"},
    {"method.weight_column", TASK "weightColumnName"},
    {"method.budget_milli_node_hours", TASK "trainBudgetMilliNodeHours", AS_VALUE},
    {"method.disable_early_stopping", TASK "disableEarlyStopping", AS_VALUE},
    {"method.export_evaluated_data_items", TASK "exportEvaluatedDataItemsConfig", AS_VALUE},

    {"method.training_fraction_split", FRACTIONS "trainingFraction", AS_VALUE},
    {"method.validation_fraction_split", FRACTIONS "validationFraction", AS_VALUE},
    {"method.test_fraction_split", FRACTIONS "testFraction", AS_VALUE},
    {"method.predefined_split_column_name", "inputDataConfig.predefinedSplit.key"},

    {"init.display_name", MODEL "displayName"},
    {"method.model_display_name", MODEL "displayName"},
    {"init.labels", MODEL "labels", AS_VALUE},
    {"method.model_labels", MODEL "labels", AS_VALUE},
    {"init.model_encryption_spec_key_name", MODEL "encryptionSpec.kmsKeyName"},
    {"method.model_version_description", MODEL "versionDescription"},
    {"method.model_id", "modelId"},
    {NULL},
};

/* {"age": "numeric"} stands for [{"numeric": {"columnName": "age"}}]. */
static bool place_column_specs(struct launch *l, json_t *pipeline, struct err *err)
{
    json_t *specs = launch_keep(l, read_value(launch_argument(l, "init.column_specs"))), *kind;
    if (json_object_size(specs) == 0)
        return true;
    if (*launch_argument(l, "init.column_transformations"))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "give column_specs or column_transformations, not both");
    json_t *list = json_array();
    const char *column;
    json_object_foreach(specs, column, kind)
        json_array_append_new(list,
                              json_pack("{s{ss}}", json_slice(kind).data, "columnName", column));
    place(pipeline, TASK "transformations", list);
    return true;
}

/* With a column of times, the fractions are those of a split by time. */
static void place_timestamp_split(struct launch *l, json_t *pipeline)
{
    const char *column = launch_argument(l, "method.timestamp_split_column_name");
    json_t *input = json_object_get(pipeline, "inputDataConfig");
    if (!*column)
        return;
    json_t *split = json_pack("{ss}", "key", column);
    json_object_update(split, json_object_get(input, "fractionSplit"));
    json_object_del(input, "fractionSplit");
    place(input, "timestampSplit", split);
}

/* A new version becomes the default unless the step says otherwise. */
static void place_version(struct launch *l, json_t *pipeline)
{
    const char *parent = launch_argument(l, "method.parent_model");
    if (*parent && !strchr(parent, '/'))
        parent = launch_path(l, "init.", launch_format(l, "models/%s", parent));
    place(pipeline, "parentModel", json_string(parent));
    json_t *aliases = json_array();
    json_array_extend(
        aliases, launch_keep(l, read_value(launch_argument(l, "method.model_version_aliases"))));
    bool is_wanted =
        !slice_is_word(slice_of(launch_argument(l, "method.is_default_version")), "false");
    for (size_t i = 0; i < json_array_size(aliases); i++)
        is_wanted &= !slice_equal(json_slice(json_array_get(aliases, i)), SLICE("default"));
    if (is_wanted)
        json_array_append_new(aliases, json_string("default"));
    place(pipeline, MODEL "versionAliases", aliases);
}

bool launch_automl(struct launch *l, struct err *err)
{
    json_t *pipeline = l->payload;
    place(pipeline, "trainingTaskDefinition",
          json_string(SCHEMAS "trainingjob/definition/automl_tabular_1.0.0.yaml"));
    place(pipeline, TASK "trainBudgetMilliNodeHours", json_integer(USUAL_BUDGET));
    place(pipeline, "inputDataConfig.datasetId",
          json_string(path_name(launch_argument(l, "method.dataset"))));
    place_all(l, automl_placings, pipeline);
    place_timestamp_split(l, pipeline);
    place_version(l, pipeline);
    if (!place_column_specs(l, pipeline, err))
        return false;
    payload_prune(pipeline);
    launch_label(l, pipeline);
    json_t *begun =
        launch_change(l, "POST", launch_path(l, "init.", "trainingPipelines"), pipeline, err);
    const json_t *done = launch_await_job(l, "TrainingPipeline", begun, err);
    const json_t *model = json_object_get(done, "modelToUpload");
    if (done)
        launch_output_model(l, json_get_string(model, "name"), json_get_string(model, "versionId"));
    return done != NULL;
}
