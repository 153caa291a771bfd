#include "platform/api/rpc/kind.h"

#include "base/timestamp.h"
#include "platform/api/own_api.h"
#include "platform/api/rpc/receipts.h"
#include "platform/control/control.h"
#include "platform/schema/mask.h"

#define HOLD_US (4 * SECOND_US)

const struct message_type *kind_type(const struct kind *kind)
{
    return message_type_find(slice_of(kind->type));
}

static const char *pattern_of(struct call *call, const struct kind *kind)
{
    if (!kind)
        return "";
    return call_format(call, "%s%s%s/*", pattern_of(call, kind->parent), kind->parent ? "/" : "",
                       kind->collection);
}

bool kind_allow(struct rpc *rpc, const char *text, enum reach reach, struct name *name,
                struct err *err)
{
    return name_allow(rpc, text, pattern_of(rpc->call, rpc->kind), reach, name, err);
}

bool kind_allow_parent(struct rpc *rpc, enum reach reach, struct name *parent, struct err *err)
{
    return name_allow(rpc, rpc_string(rpc, "parent"), pattern_of(rpc->call, rpc->kind->parent),
                      reach, parent, err);
}

json_t *kind_present(const struct rpc *rpc, json_t *resource, struct err *err)
{
    static const char *const stamps[] = {"createTime", "updateTime"}; /* not every type has them */
    const struct message_type *type = kind_type(rpc->kind);
    for (size_t i = 0; i < COUNT_OF(stamps); i++)
        if (!message_field_find(type, slice_of(stamps[i])))
            json_object_del(resource, stamps[i]);

    const char *mask = rpc_string(rpc, "readMask");
    if (!resource || !*mask)
        return resource;
    json_t *selected = mask_select(type, mask, resource, err);
    json_decref(resource);
    return selected;
}

json_t *kind_commit(const struct rpc *rpc, struct txn *t, json_t *response, struct err *err)
{
    if (response)
        receipt_keep(rpc, t, response);
    response = own_commit(rpc->call, t, response, err);
    if (!response && err->code == ERR_PERMISSION_DENIED)
        call_refuse(rpc->call, err);
    if (response && rpc->kind && rpc->kind->wakes_control)
        control_wake(rpc->call->platform->control);
    return response;
}

/* The SDK gets a job straight after it creates or cancels it, and then only every 5 s. A script's
 * own look at `job.state` is the same request, so the time counts from the job's creation or
 * cancelling: however often a script looks, it waits for a few seconds in all. */
int64_t kind_hold_job(const json_t *job)
{
    bool is_cancelling =
        slice_ends_with(json_slice(json_object_get(job, "state")), SLICE("_CANCELLING"));
    const char *since = json_get_string(job, is_cancelling ? "updateTime" : "createTime");
    int64_t since_us;
    return !json_object_get(job, "endTime") && timestamp_parse(slice_of(since), &since_us)
               ? since_us + HOLD_US
               : 0;
}
