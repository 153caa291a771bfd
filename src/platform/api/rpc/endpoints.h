/* endpoints.h: what EndpointService's files share, and its way in for our own routes. */
#pragma once
#include "platform/api/rpc/rpc.h"

extern const struct field_rule endpoint_rules[], deployed_model_rules[];

/* DeployModel, with our own additions (serving_options.h), which may be NULL. */
json_t *endpoint_deploy_with(struct rpc *rpc, const json_t *options, struct err *err);

json_t *endpoint_deploy(struct rpc *rpc, struct err *err);
json_t *endpoint_mutate(struct rpc *rpc, struct err *err);
json_t *endpoint_undeploy(struct rpc *rpc, struct err *err);
