/* inside.h: calling one of our Vertex methods from another route, as that route's caller. It is
 * checked, authorised and audited as if the caller had sent it. */
#pragma once
#include "platform/api/rpc/rpc.h"

/* Makes `rpc` ready for its handler. `method` is like "EndpointService/GetEndpoint". It takes
 * `request`, which is JSON as a client writes it. Finish `rpc` in either case. */
MUST_USE bool rpc_prepare(struct rpc *rpc, struct call *call, const char *method, json_t *request,
                          struct err *err);

/* Runs the handler too, and returns its response. */
MUST_USE json_t *rpc_call(struct call *call, const char *method, json_t *request, struct err *err);
