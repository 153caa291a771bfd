/* run_record.h: one form for all that can be compared, whichever API told of it.
 *
 *     {"id", "name", "source", "experiment", "status", "startTime", "endTime", "artifacts",
 *      "params": {KEY: TEXT}, "metrics": {KEY: NUMBER}, "tags": {KEY: TEXT}}
 *
 * The source is mlflow, vertex, pipeline, job or trial. A metric that is not finite is "NaN",
 * "Infinity" or "-Infinity". All these return new JSON. */
#pragma once
#include "base/json.h"

#define RUN_ID_SHOWN 8 /* how much of a run's id a table has, which is enough to name it by */

json_t *run_record_of_run(const json_t *run, const char *experiment); /* MLflow's message */
/* Its parameters are its --NAME=VALUE arguments, and its metrics the latest of `series`, a list
 * from series_client.h. It has "job" too, which is the job's full name. */
json_t *run_record_of_job(const json_t *job, const json_t *series);
/* It has "measurements" too, which are its final one if it has no others. */
json_t *run_record_of_trial(const json_t *trial, const char *study);

bool run_record_is_tracked(const json_t *record); /* whether MLflow's API knows its id */
int run_record_id_width(const json_t *record);
