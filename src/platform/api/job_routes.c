/* The route that tells what a CustomJob's own message has no place for. */
#include "platform/api/own_api.h"
#include "platform/control/custom_job.h"

static json_t *describe_job(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    const char *project = request->parts[0], *id = request->parts[1];
    const char *resource = call_format(call, "projects/%s/jobs/%s", project, id);
    if (!call_allow(call, slice_of(project), "aiplatform.customJobs.get", resource, err))
        return NULL;
    struct txn *t = db_begin_read(call->platform->db);
    json_t *details = custom_job_describe(call->platform->control, t, &call->project, id, err);
    return own_end_read(t, details, err);
}

const struct own_route job_routes[] = {
    {"GET", "projects/*/jobs/*", describe_job},
    {0},
};
