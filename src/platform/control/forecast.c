#include "platform/control/forecast.h"

#include "platform/control/dispatch.h"
#include "platform/control/queue.h"

static json_t *new_size(const struct policy *policy, const struct workload *w)
{
    struct size_text size = machine_size_format(policy_charge(policy, w->asked));
    return w->accelerator_count ? json_sprintf("%s, with %lld %s", size.text,
                                               (long long)w->accelerator_count, w->accelerator)
                                : json_string(size.text);
}

json_t *forecast_of_job(const struct yard *yard, struct txn *t, const char *job_id, struct err *err)
{
    struct workload w;
    struct roster roster = {0};
    if (!workload_find(t, yard->kinds, workload_id_of_job(t, job_id), &w)) {
        err_format(err, ERR_INTERNAL, "the job %s was not queued", job_id);
        return NULL;
    }
    if (!dispatch_outline(t, yard, &w, &roster, err))
        return NULL;
    json_t *notes = json_array();
    for (const struct remark *remark = roster.remarks; remark; remark = remark->next)
        json_array_append_new(notes, json_of_slice(slice_of(remark->text)));
    roster_fini(&roster);
    struct wait_reason why;
    bool would_start = queue_rehearse(t, yard, w.id, &why);
    return json_pack("{ss so* so so}", "verdict", would_start ? "START" : "WAIT", "reason",
                     would_start ? NULL : json_of_slice(slice_of(why.text)), "gets",
                     new_size(&yard->policy, &w), "notes", notes);
}

json_t *forecast_of_refusal(const struct err *why)
{
    return json_pack("{ss so ss}", "verdict", "REFUSE", "reason",
                     json_of_slice(slice_of(why->message)), "code", err_code_name(why->code));
}
