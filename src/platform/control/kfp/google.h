/* google.h: steps from google-cloud-pipeline-components.
 *
 * Each of those runs a Python launcher, which makes one call to Vertex AI and polls for its end.
 * Our own program does the same from the same arguments (cli/component/), with no image to pull.
 *
 * Threads: any. */
#pragma once
#include "base/json.h"

enum google_component {
    GOOGLE_CUSTOM_JOB,
    GOOGLE_TUNING_JOB,
    GOOGLE_BATCH_PREDICTION,
    GOOGLE_CREATE_DATASET,
    GOOGLE_AUTOML,
    GOOGLE_UPLOAD_MODEL,
    GOOGLE_GET_MODEL,
    GOOGLE_EXPORT_MODEL,
    GOOGLE_DELETE_MODEL,
    GOOGLE_CREATE_ENDPOINT,
    GOOGLE_DELETE_ENDPOINT,
    GOOGLE_DEPLOY_MODEL,
    GOOGLE_UNDEPLOY_MODEL,
    GOOGLE_COMPONENT_COUNT,
};

/* The launchers' own names for them, such as "UploadModel". Ends in NULL. */
extern const char *const google_component_names[];

/* The run's labels, as JSON. A launcher puts them on what it creates, and kfp knows by this
 * variable that it is on Vertex AI. */
#define GOOGLE_LABELS_VARIABLE "VERTEX_AI_PIPELINES_RUN_LABELS"

/* Refuses, by name, a launcher that we do not provide. `container` is the IR's. */
MUST_USE bool google_step_check(const json_t *container, struct err *err);

/* If the jobSpec of a step runs a launcher that we provide, makes it run ours, and
 * nothing else: it gets none of the step's variables. */
void google_step_rewrite(json_t *spec);
/* Whether a step's CustomJob runs just that, with no variable but the labels. */
bool google_job_is_launcher(const json_t *job);
