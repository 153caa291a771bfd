/* What differs for a replica in a Kubernetes pod. See runner/pod.h. */
#include <stdlib.h>
#include <unistd.h>

#include "platform/executor/planning.h"
#include "platform/executor/variables.h"
#include "runner/pod.h"

/* A device plugin says by these where its devices and their libraries are. */
void plan_pod_variables(struct planner *p, struct words *env)
{
    for (char **variable = environ; *variable; variable++) {
        struct slice value = slice_of(*variable), name = slice_take_until(&value, '=');
        const char *own = arena_copy(p->arena, name).data;
        if (pod_passes_on(*variable) && !slice_starts_with(name, SLICE("TRAINYARD_")) &&
            !variables_get(env, own))
            words_add(p->arena, env, *variable);
    }
}

/* Our image's /gcs leads here, for the static programs that the shim cannot reach. */
void plan_pod_buckets(const struct planner *p)
{
    if (!p->runtime.is_our_server)
        (void)!symlink(p->places->buckets, POD_FOLDER "/buckets");
}

void plan_pod_container(struct planner *p)
{
    struct container_plan *c = &p->plan->container;
    size_t index = (size_t)(p->replica - p->places->gang->replicas);
    const char *description = getenv(word_format(p->arena, POD_IMAGE_FORMAT, index));
    c->door = word_format(p->arena, POD_DOOR_FORMAT, index);
    c->description = description && *description ? description : NULL;
    c->buckets = p->places->buckets;
    c->image = p->replica->image;
    c->repository = p->runtime.reference.repository;
    if (!c->description && !c->only_pulls)
        words_add(p->arena, &p->plan->warnings,
                  "No registry has told the server of this image, so its USER is not heeded and "
                  "its digest is not recorded.");
}

bool plan_pod_has_one_server(const struct planner *p)
{
    const struct gang_plan *gang = p->places->gang;
    size_t servers = 0;
    for (size_t i = 0; i < gang->replica_count; i++)
        servers += gang->replicas[i].http_port != 0;
    return p->host->engine.is_pod && servers == 1;
}
