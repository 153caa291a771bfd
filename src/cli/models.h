/* models.h: what the files of `trainyard models` share. */
#pragma once
#include "cli/command.h"
#include "cli/model_client.h"

extern const struct command models_upload_command;

/* As that command does, but it prints nothing. Returns a new UploadModelResponse. */
MUST_USE json_t *models_upload(struct remote *r, const char *source, const char *name,
                               const char *description, struct err *err);

/* These print to standard output. */
void model_report_list(const json_t *models);
void model_report_versions(const json_t *versions);
void model_report_one(const json_t *model, const json_t *details);
void model_report_evaluations(const json_t *evaluations);

uint64_t model_files_bytes(const json_t *files);
