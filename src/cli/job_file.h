/* job_file.h: the YAML that `gcloud ai custom-jobs create --config` takes. */
#pragma once
#include "base/json.h"

/* A new CustomJob in canonical form. The file holds its CustomJobSpec, as for gcloud, or all of it.
 */
MUST_USE json_t *job_file_load(const char *path, struct err *err);
/* The same for `gcloud ai hp-tuning-jobs create`, whose file holds a HyperparameterTuningJob. */
MUST_USE json_t *job_file_load_tuning(const char *path, struct err *err);
