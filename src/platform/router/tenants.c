/* Each project's quota of predictions. An endpoint points at its project's count, so a request
 * pays for one comparison. */
#include "base/mem.h"
#include "platform/router/state.h"

static struct tenant *find(const struct router *router, int64_t project)
{
    struct tenant *tenant = router->tenants;
    while (tenant && tenant->project != project)
        tenant = tenant->next;
    return tenant;
}

static struct tenant *ensure(struct router *router, int64_t project)
{
    struct tenant *tenant = find(router, project);
    if (tenant)
        return tenant;
    tenant = NEW(struct tenant);
    *tenant = (struct tenant){router->tenants, project, .limit = INT64_MAX};
    return router->tenants = tenant;
}

struct tenant *tenants_of_endpoint(struct router *router, const char *name)
{
    const char *slash = strchr(name, '/');
    return ensure(router, slash ? strtoll(slash + 1, NULL, 10) : 0);
}

void tenants_free(struct router *router)
{
    for (struct tenant *tenant; (tenant = router->tenants); free(tenant))
        router->tenants = tenant->next;
}

void router_set_quota(struct router *router, int64_t project, int64_t most_requests)
{
    router_lock(router);
    ensure(router, project)->limit = most_requests;
    router_unlock(router);
}

int64_t router_count_requests(struct router *router, int64_t project)
{
    router_lock(router);
    const struct tenant *tenant = find(router, project);
    int64_t count = tenant ? tenant->requests : 0;
    router_unlock(router);
    return count;
}
