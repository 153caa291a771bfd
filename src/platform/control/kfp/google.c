#include "platform/control/kfp/google.h"

#include "base/file.h"
#include "base/text.h"
#include "platform/access/vault.h"
#include "platform/control/job_plan.h"
#include "platform/executor/images.h"

#define LAUNCHERS "google_cloud_pipeline_components.container."
#define COMMAND "run-component"
#define LAUNCHER_MACHINE_TYPE "n1-custom-1-512" /* it only waits */
#define LAUNCHER_TIMEOUT "315360000s"           /* the longest: what it waits for has its own */

const char *const google_component_names[] = {
    [GOOGLE_CUSTOM_JOB] = "CustomJob",
    [GOOGLE_TUNING_JOB] = "HyperparameterTuningJob",
    [GOOGLE_BATCH_PREDICTION] = "BatchPredictionJob",
    [GOOGLE_CREATE_DATASET] = "TabularDataset.create",
    [GOOGLE_AUTOML] = "AutoMLTabularTrainingJob.run",
    [GOOGLE_UPLOAD_MODEL] = "UploadModel",
    [GOOGLE_GET_MODEL] = "GetModel",
    [GOOGLE_EXPORT_MODEL] = "ExportModel",
    [GOOGLE_DELETE_MODEL] = "DeleteModel",
    [GOOGLE_CREATE_ENDPOINT] = "CreateEndpoint",
    [GOOGLE_DELETE_ENDPOINT] = "DeleteEndpoint",
    [GOOGLE_DEPLOY_MODEL] = "DeployModel",
    [GOOGLE_UNDEPLOY_MODEL] = "UndeployModel",
    [GOOGLE_COMPONENT_COUNT] = NULL,
};

/* A new array of the words of `python -m LAUNCHER ...` from LAUNCHER on. NULL for any other
 * command, as Google's image may also serve as the base of a user's component. */
static json_t *launcher_words(const json_t *container)
{
    json_t *words = json_array();
    json_array_extend(words, json_object_get(container, "command"));
    json_array_extend(words, json_object_get(container, "args"));
    struct slice word = slice_of(path_name(json_slice(json_array_get(words, 0)).data));
    bool is_python = slice_starts_with(word, SLICE("python")), is_module = false;
    while (is_python && !is_module) {
        json_array_remove(words, 0);
        word = json_slice(json_array_get(words, 0));
        is_python = slice_starts_with(word, SLICE("-"));
        is_module = slice_equal(word, SLICE("-m"));
    }
    json_array_remove(words, 0);
    if (is_module && slice_starts_with(json_slice(json_array_get(words, 0)), SLICE(LAUNCHERS)))
        return words;
    json_decref(words);
    return NULL;
}

static const char *value_of(const json_t *words, const char *flag)
{
    for (size_t i = 1; i + 1 < json_array_size(words); i++)
        if (slice_equal(json_slice(json_array_get(words, i)), slice_of(flag)))
            return json_string_value(json_array_get(words, i + 1));
    return NULL;
}

/* The modules have moved between releases, and these flags have not. */
static struct path name_of(const json_t *words)
{
    const char *module = json_string_value(json_array_get(words, 0)) + strlen(LAUNCHERS);
    const char *type = value_of(words, "--type"), *class = value_of(words, "--cls_name");
    const char *method = value_of(words, "--method_name");
    if (class && method)
        return path_format("%s.%s", class, method);
    if (strstr(module, ".get_model."))
        type = google_component_names[GOOGLE_GET_MODEL];
    return path_format("%s", type ? type : module);
}

static bool is_provided(const char *name)
{
    for (const char *const *known = google_component_names; *known; known++)
        if (strcmp(*known, name) == 0)
            return true;
    return false;
}

bool google_step_check(const json_t *container, struct err *err)
{
    json_t *words = launcher_words(container);
    if (!words)
        return true;
    struct path name = name_of(words);
    json_decref(words);
    return is_provided(name.text) || err_set(err, ERR_UNIMPLEMENTED,
                                             "Trainyard does not provide Google's component %s; "
                                             "docs/pipeline-components.md lists those that it does",
                                             text_shown(slice_of(name.text)).text);
}

/* A payload may give a variable of the job that it describes a secret. In the launcher's own
 * arguments that would be refused as misplaced, so there its colon is a JSON escape. */
static void hide_secret_references(json_t *word)
{
    struct buf hidden = BUF_WITH_LIMIT(SIZE_MAX / 2);
    const char *rest = json_slice(word).data;
    if (*rest != '{')
        return;
    for (const char *found; (found = strstr(rest, SECRET_REFERENCE));) {
        const char *colon = strchr(found, ':');
        buf_add(&hidden, slice_between(rest, colon));
        buf_add(&hidden, SLICE("\\u003a"));
        rest = colon + 1;
    }
    buf_add(&hidden, slice_of(rest));
    json_string_set(word, buf_string(&hidden));
    buf_fini(&hidden);
}

void google_step_rewrite(json_t *spec)
{
    json_t *pool = json_array_get(json_object_get(spec, "workerPoolSpecs"), 0);
    json_t *container = json_object_get(pool, "containerSpec");
    json_t *words = launcher_words(container);
    if (!words)
        return;
    json_t *args = json_pack("[sss]", COMMAND, name_of(words).text, "--");
    for (size_t i = 1; i < json_array_size(words); i++) {
        json_t *word = json_copy(json_array_get(words, i));
        hide_secret_references(word);
        json_array_append_new(args, word);
    }
    json_decref(words);
    json_object_set_new(pool, "containerSpec",
                        json_pack("{ss so s[]}", "imageUri", BUILT_IN_IMAGE, "args", args, "env"));
    json_object_set_new(pool, "machineSpec",
                        json_pack("{ss}", "machineType", LAUNCHER_MACHINE_TYPE));
    json_object_set_new(spec, "scheduling", json_pack("{ss}", "timeout", LAUNCHER_TIMEOUT));
}

bool google_job_is_launcher(const json_t *job)
{
    const json_t *container = job_pool(json_object_get(job, "jobSpec"), 0).task;
    return image_is_built_in(json_get_string(container, "imageUri")) &&
           !json_object_get(container, "command") &&
           slice_equal(json_slice(json_array_get(json_object_get(container, "args"), 0)),
                       SLICE(COMMAND)) &&
           json_array_size(json_object_get(container, "env")) <= 1;
}
