/* deployed_model.h: what Google's DeployedModel message asks for. */
#pragma once
#include "platform/control/serving/deployment.h"
#include "platform/registry/registry.h"

#define CPU_METRIC "aiplatform.googleapis.com/prediction/online/cpu/utilization"
#define DEPLOYMENT_MAX_REPLICAS 256
#define SERVING_MACHINE_TYPE "n1-standard-2" /* the SDK's default too */

/* Refuses one that could never run here, and fills in the resources that it leaves out. */
MUST_USE bool deployed_model_complete(const struct yard *yard, json_t *deployed_model,
                                      struct err *err);

/* The version that a request names, which must be in `project`. Finish it in either case. */
MUST_USE bool deployed_model_find_version(const struct yard *yard, struct txn *t,
                                          const struct project *project, const char *model,
                                          struct model_version *version, struct err *err);

/* Sets the members of `d` that follow from its `deployed_model` and its `options`. */
void deployed_model_read(struct deployment *d);
