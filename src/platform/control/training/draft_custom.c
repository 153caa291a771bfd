/* A custom task, whose inputs are a CustomJobSpec. */
#include "platform/control/custom_job.h"
#include "platform/control/job_checks.h"
#include "platform/control/job_plan.h"
#include "platform/control/training/draft.h"
#include "platform/schema/codec.h"

static json_t *new_spec(const json_t *pipeline, struct err *err)
{
    const struct message_type *type =
        message_type_find(SLICE("google.cloud.aiplatform.v1.CustomJob"));
    json_t *given = json_pack("{sO}", "jobSpec", json_object_get(pipeline, "trainingTaskInputs"));
    json_t *job = codec_from_json(type, given, err), *spec = NULL;
    if (job && rules_apply(type, custom_job_rules, job, err))
        spec = json_incref(json_object_get(job, "jobSpec"));
    else
        err_prefix(err, "trainingTaskInputs");
    json_decref(job);
    json_decref(given);
    return spec;
}

static json_t *new_uri_below(const char *folder, const char *name)
{
    struct slice base = slice_of(folder);
    slice_take_suffix(&base, SLICE("/"));
    return json_sprintf("%.*s/%s", (int)base.size, base.data, name);
}

/* They come first, so that the spec's own entries can use or replace them. */
static void add_data_variables(json_t *spec, const char *folder)
{
    json_t *ours = json_pack(
        "[{ss ss} {ss so} {ss so} {ss so}]", "name", "AIP_DATA_FORMAT", "value", "csv", "name",
        "AIP_TRAINING_DATA_URI", "value", draft_word("%s/training-*.csv", folder), "name",
        "AIP_VALIDATION_DATA_URI", "value", draft_word("%s/validation-*.csv", folder), "name",
        "AIP_TEST_DATA_URI", "value", draft_word("%s/test-*.csv", folder));
    for (size_t pool = 0; pool < JOB_MAX_POOLS; pool++) {
        json_t *task = (json_t *)job_pool(spec, pool).task, *env = json_copy(ours);
        json_array_extend(env, json_object_get(task, "env"));
        json_object_set_new(task, "env", env);
    }
    json_decref(ours);
}

static bool add_data(struct plan_draft *d, json_t *spec, struct err *err)
{
    const char *destination =
        json_get_string(json_object_get(d->input, "gcsDestination"), "outputUriPrefix");
    if (!*destination && !*(destination = job_output_uri(spec)))
        return invalid(err, "inputDataConfig.gcsDestination is required, as the job has no "
                            "baseOutputDirectory for its data");
    if (!job_check_uri(d->txn, d->project, destination, false, err))
        return err_wrap(err, "inputDataConfig.gcsDestination");

    /* No two resources have the same createTime. */
    json_t *name = json_sprintf("dataset-%s-tables-%s", json_get_string(d->input, "datasetId"),
                                json_get_string(d->pipeline, "createTime"));
    json_t *folder = new_uri_below(destination, json_string_value(name));
    bool ok = draft_split(d, json_string_value(folder), NULL, &(struct split_outline){0}, err);
    add_data_variables(spec, json_string_value(folder));
    json_decref(folder);
    json_decref(name);
    return ok;
}

static bool locate_model(struct plan_draft *d, const json_t *spec, struct err *err)
{
    const json_t *model = json_object_get(d->plan, "model");
    const char *uri = json_get_string(model, "artifactUri");
    if (!model)
        return true;
    if (*uri && !job_check_uri(d->txn, d->project, uri, false, err))
        return err_wrap(err, "modelToUpload.artifactUri");
    if (!*uri && !*job_output_uri(spec))
        return invalid(err, "modelToUpload needs an artifactUri, or trainingTaskInputs a "
                            "baseOutputDirectory, to say where the job leaves the model");
    json_object_set_new(d->plan, "modelUri",
                        *uri ? json_string(uri) : new_uri_below(job_output_uri(spec), "model"));
    return true;
}

bool draft_custom_task(struct plan_draft *d, struct err *err)
{
    json_t *spec = new_spec(d->pipeline, err);
    bool ok = spec && (!d->input || add_data(d, spec, err)) && locate_model(d, spec, err);
    if (ok)
        draft_add_step(d, "train", json_incref(spec));
    json_decref(spec);
    return ok;
}
