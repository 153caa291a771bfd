/* Quotas beside what a project uses, for people. */
#include <math.h>
#include <stdio.h>

#include "platform/control/queue.h"
#include "platform/control/quota.h"
#include "platform/router/router.h"

static struct quota quota_from(const struct policy *policy, struct amount a)
{
    struct quota quota = {a.of[DIM_MILLICPUS], a.of[DIM_MEMORY_BYTES], a.of[DIM_JOBS],
                          a.of[DIM_REPLICAS]};
    for (size_t i = 0; i < policy->accelerator_kinds; i++)
        quota.accelerators[accelerator_kind(policy->accelerators[i].name)] =
            a.of[DIM_ACCELERATORS + i];
    return quota;
}

struct quota_text quota_in_the_way(struct txn *t, const struct yard *yard,
                                   const struct project *project, struct amount need,
                                   struct amount use)
{
    struct quota limits = quota_limits(t, yard, project->number);
    struct quota needed = quota_from(&yard->policy, need), used = quota_from(&yard->policy, use);
    struct quota_text out = {""};
    for (int i = 0; i < QUOTA_METRICS && !*out.text; i++) {
        struct quota_metric metric = quota_metric(i);
        int64_t limit = quota_get(&limits, metric), more = quota_get(&needed, metric);
        if (more && more > limit - quota_get(&used, metric))
            snprintf(out.text, sizeof out.text, "the project's quota (%s=%.10g)", metric.name,
                     (double)limit / (double)metric.unit);
    }
    return out;
}

static json_t *new_number(int64_t amount, struct quota_metric metric)
{
    return amount == QUOTA_NONE ? json_null()
           : amount % metric.unit == 0
               ? json_integer(amount / metric.unit)
               : json_real(round(1000 * (double)amount / (double)metric.unit) / 1000);
}

json_t *quota_describe(struct txn *t, const struct yard *yard, const struct project *project)
{
    struct quota limits = quota_limits(t, yard, project->number);
    struct quota use = quota_from(&yard->policy, queue_project_use(t, yard, project->number));
    use.predictions = router_count_requests(yard->site.router, project->number);
    json_t *all = json_array();
    for (int i = 0; i < QUOTA_METRICS; i++) {
        struct quota_metric metric = quota_metric(i);
        int64_t limit = quota_get(&limits, metric);
        bool is_set = quota_is_set(t, project->number, metric);
        bool is_absent = accelerator_kind(metric.name) >= 0 &&
                         policy_dimension(&yard->policy, metric.name) == DIM_COUNT;
        if (!is_absent || is_set || limit != QUOTA_NONE)
            json_array_append_new(all, json_pack("{ss so so sb}", "name", metric.name, "limit",
                                                 new_number(limit, metric), "use",
                                                 new_number(quota_get(&use, metric), metric),
                                                 "isSet", is_set));
    }
    return all;
}
