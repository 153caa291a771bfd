/* entities.h: MLflow's messages for what is tracked. All return new JSON. */
#pragma once
#include "platform/control/tracking/tracked.h"

#define MODEL_STATUS_PREFIX "LOGGED_MODEL_" /* a search leaves it out, and so does the row */

json_t *entity_new(struct txn *t, const struct tracked *item); /* Experiment, Run or LoggedModel */
json_t *entity_new_run_info(const struct tracked *run);
json_t *entity_new_metric(const struct measurement *m);
