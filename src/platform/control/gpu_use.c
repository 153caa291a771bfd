#include "platform/control/gpu_use.h"

#include "platform/control/attempt.h"

static void add_replica(struct executor *e, const char *gang, const char *replica, json_t *all)
{
    json_t *gpus = e->gpu_use(e, gang, replica);
    for (size_t i = 0; i < json_array_size(gpus); i++)
        json_object_set_new(json_array_get(gpus, i), "replica", json_string(replica));
    json_array_extend(all, gpus);
    json_decref(gpus);
}

void gpu_use_describe(const struct yard *yard, struct txn *t, const struct workload *w,
                      json_t *details)
{
    struct executor *e = yard->site.executor;
    if (!e->gpu_use || !w->accelerator_count || w->phase != WORKLOAD_ACTIVE)
        return;
    json_t *all = json_array();
    struct attempt a;
    if (attempt_load(t, w, w->attempt_count, &a))
        for (size_t i = 0; i < a.count; i++)
            add_replica(e, a.gang.text, a.replicas[i].name, all);
    attempt_fini(&a);
    if (json_array_size(all))
        json_object_set(details, "gpus", all);
    json_decref(all);
}
