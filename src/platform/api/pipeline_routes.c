/* The route that tells what a PipelineJob's own message has no place for. */
#include "platform/api/own_api.h"
#include "platform/api/rpc/inside.h"
#include "platform/api/rpc/kind.h"
#include "platform/control/kfp/report.h"

static json_t *describe(const struct call *call, struct txn *t, const struct name *name,
                        struct err *err)
{
    json_t *job = name_fetch(call, t, name, err);
    json_t *tasks = job ? kfp_report_tasks(t, json_get_string(job, "name"), err) : NULL;
    json_t *answer = tasks ? json_pack("{sO sO so}", "name", json_object_get(job, "name"), "state",
                                       json_object_get(job, "state"), "tasks", tasks)
                           : NULL;
    json_decref(job);
    return answer;
}

static json_t *list_tasks(const struct own_request *request, struct err *err)
{
    struct call *call = request->call;
    const char *text = call_format(call, "projects/%s/locations/%s/pipelineJobs/%s",
                                   request->parts[0], request->parts[1], request->parts[2]);
    struct rpc rpc;
    struct name name;
    bool ok = rpc_prepare(&rpc, call, "PipelineService/GetPipelineJob",
                          json_pack("{so}", "name", json_of_slice(slice_of(text))), err) &&
              kind_allow(&rpc, text, ANY_REGION, &name, err);
    rpc_fini(&rpc);
    if (!ok)
        return NULL;
    struct txn *t = db_begin_read(call->platform->db);
    return own_end_read(t, describe(call, t, &name, err), err);
}

const struct own_route pipeline_routes[] = {
    {"GET", "projects/*/locations/*/pipelineJobs/*/tasks", list_tasks},
    {0},
};
