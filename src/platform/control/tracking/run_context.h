/* run_context.h: how a run is written in its context's "metadata". All but the name is as Google's
 * SDK has it. */
#pragma once

#define RUN_PARAMS "_params"
#define RUN_METRICS "_metrics" /* the latest of each */
#define RUN_STATE "_state"
#define RUN_JOBS "_custom_jobs"
/* The SDK finds a run by its display name, so that must be an id. MLflow's name can be any text. */
#define RUN_NAME "_mlflow_name"

extern const char *const run_statuses[]; /* MLflow's; ends in NULL */

/* Between those and the states of an Execution. */
const char *run_state_of(const char *status);
const char *run_status_of(const char *state);
