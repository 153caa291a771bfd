/* launchers.h: one for each of control/kfp/google.h's components. */
#pragma once
#include "cli/component/launch.h"

launcher launch_custom_job, launch_tuning_job, launch_batch_prediction;
launcher launch_dataset_create, launch_automl;
launcher launch_model_upload, launch_model_get, launch_model_export, launch_model_delete;
launcher launch_endpoint_create, launch_endpoint_delete, launch_deploy, launch_undeploy;

/* The input `unmanaged_container_model` as the API's UnmanagedContainerModel, or NULL. */
json_t *launch_unmanaged_model(struct launch *l);
/* Sets the output `model`. `version` may be "". */
void launch_output_model(struct launch *l, const char *name, const char *version);
