/* What a replica is given that its plan on disk must not hold, and what it is kept from. */
#include <unistd.h>

#include "platform/executor/paths.h"
#include "platform/executor/planning.h"
#include "platform/executor/variables.h"

#define ENCLAVE_SOCKET "network"

bool plan_check_network(const struct host *host, const struct replica_plan *replica,
                        const struct runtime *runtime, struct err *err)
{
    if (replica->network == NETWORK_OF_MACHINE)
        return true;
    /* Any engine gives one a network of its own. Only root's podman can join one that we made. */
    if (runtime->kind == RUNS_IN_CONTAINER)
        return replica->network == NETWORK_OF_REPLICA ||
               (!host->engine.is_docker && !host->engine.is_apptainer && geteuid() == 0) ||
               err_set(err, ERR_FAILED_PRECONDITION,
                       "the project is isolated from the network, which only podman as root can "
                       "enforce for containers that must reach each other; use one replica, or an "
                       "image that is mapped to a Python environment");
    if (!host->bubblewrap || !host->has_network_namespaces)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the project is isolated from the network, which this server cannot "
                       "enforce, as it has no %s; `trainyard doctor` says more",
                       host->bubblewrap ? "network namespaces" : "sandbox");
    return true;
}

void plan_isolation(struct planner *p)
{
    struct run_plan *plan = p->plan;
    if (p->replica->network == NETWORK_OF_MACHINE)
        return;
    plan->is_isolated = true;
    plan->banner = word_format(p->arena, "%s Its network leads only to the server.", plan->banner);
    if (!p->replica->http_port)
        plan_way_out(p);
    if (p->replica->network == NETWORK_OF_REPLICA) {
        plan->service.has_own_network = true;
        return;
    }
    plan->enclave =
        word_format(p->arena, "%s/" ENCLAVE_SOCKET, path_parent(p->arena, p->places->stem));
    /* Left to themselves, these look for an interface other than loopback. */
    static const char *const interfaces[] = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"};
    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        if (!variables_get(&plan->job.env, interfaces[i]))
            variables_set(p->arena, &plan->job.env, interfaces[i], "lo");
}

void plan_secrets(struct planner *p)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)p->replica->secrets, name, value)
        words_add(p->arena, &p->plan->secrets,
                  word_format(p->arena, "%s=%s", name, json_slice(value).data));
    p->plan->has_secrets = p->plan->secrets.count > 0;
}
