#include "platform/api/rpc/inside.h"

#include <assert.h>

#include "base/timestamp.h"
#include "platform/schema/codec.h"
#include "platform/schema/routing.h"

bool rpc_prepare(struct rpc *rpc, struct call *call, const char *method, json_t *request,
                 struct err *err)
{
    bool is_operation = slice_starts_with(slice_of(method), SLICE("Operations/"));
    const struct method *found = routing_find_grpc(
        call_format(call, "/%s%s", is_operation ? "google.longrunning." : VERTEX, method));
    assert(found);
    *rpc = (struct rpc){call, .start_us = timestamp_now()};
    json_t *message = rpc_choose(rpc, rpc_services, found, err)
                          ? codec_from_json(rpc->facts.request, request, err)
                          : NULL;
    json_decref(request);
    return message && rpc_accept(rpc, message, err);
}

json_t *rpc_call(struct call *call, const char *method, json_t *request, struct err *err)
{
    struct rpc rpc;
    json_t *response =
        rpc_prepare(&rpc, call, method, request, err) ? rpc.method->handle(&rpc, err) : NULL;
    rpc_fini(&rpc);
    return response;
}
