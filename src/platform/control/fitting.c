#include "platform/control/fitting.h"

#include "base/mem.h"

bool fitting_of_replicas(const struct yard *yard, struct replica_plan *replicas, size_t count,
                         struct err *err)
{
    struct executor *e = yard->site.executor;
    return !yard->policy.is_cluster || e->fit(e, replicas, count, yard->policy.scale_down, err);
}

bool fitting_of_machine(const struct yard *yard, struct machine *machine, size_t count,
                        struct err *err)
{
    if (!yard->policy.is_cluster || !count)
        return true;
    struct replica_plan *replicas = NEW_ARRAY(struct replica_plan, count);
    for (size_t i = 0; i < count; i++)
        machine_equip(machine, &replicas[i]);
    bool fits = fitting_of_replicas(yard, replicas, count, err);
    machine->size = replica_plan_size(replicas);
    free(replicas);
    return fits;
}
