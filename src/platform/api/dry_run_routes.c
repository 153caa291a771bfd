/* A dry run is the real CreateCustomJob in a transaction that is undone, so no check can be
 * missing from it. */
#include "platform/api/own_api.h"
#include "platform/api/rpc/inside.h"
#include "platform/api/rpc/kind.h"
#include "platform/control/forecast.h"

static json_t *foresee(const struct rpc *rpc, struct txn *t, const json_t *job, struct err *err)
{
    return forecast_of_job(control_yard(rpc->call->platform->control), t,
                           path_name(json_get_string(job, "name")), err);
}

/* Whether the failure is an answer about the job, and not about this request. */
static bool is_refusal(const struct err *err)
{
    return err->code == ERR_INVALID_ARGUMENT || err->code == ERR_FAILED_PRECONDITION ||
           err->code == ERR_RESOURCE_EXHAUSTED || err->code == ERR_UNIMPLEMENTED ||
           err->code == ERR_NOT_FOUND;
}

static json_t *dry_run_job(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    const char *parent =
        call_format(call, "projects/%s/locations/%s", request->parts[0], request->parts[1]);
    if (!call_allow(call, slice_of(request->parts[0]), "aiplatform.customJobs.create", parent, err))
        return NULL;
    json_t *create = json_pack("{so sO*}", "parent", json_of_slice(slice_of(parent)), "customJob",
                               request->body);
    struct rpc rpc;
    json_t *forecast = rpc_prepare(&rpc, call, "JobService/CreateCustomJob", create, err)
                           ? standard_rehearse(&rpc, foresee, err)
                           : NULL;
    rpc_fini(&rpc);
    return !forecast && is_refusal(err) ? forecast_of_refusal(err) : forecast;
}

const struct own_route dry_run_routes[] = {
    {"POST", "projects/*/locations/*/customJobs:dryRun", dry_run_job, RPC_MAX_REQUEST_BYTES},
    {0},
};
