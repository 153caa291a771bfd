#include "platform/scheduler/tally.h"

#include "base/mem.h"

static bool is_in_pool(const struct gang *g)
{
    return g->reserve && !g->is_spot;
}

struct tally *tally_of(struct scene *scene, const struct gang *g, enum scope scope)
{
    if (scope == SCOPE_POOL)
        return is_in_pool(g) ? &g->reserve->tally : NULL;
    return scope == SCOPE_PROJECT ? &g->tenant->tally : &scene->site;
}

struct amount tally_use(const struct gang *g, enum scope scope)
{
    struct amount use = g->need;
    if (scope == SCOPE_SITE && g->is_service) {
        use.of[DIM_SERVING_MILLICPUS] = use.of[DIM_MILLICPUS];
        use.of[DIM_SERVING_MEMORY_BYTES] = use.of[DIM_MEMORY_BYTES];
        use.of[DIM_MILLICPUS] = use.of[DIM_MEMORY_BYTES] = 0;
    }
    /* Otherwise many small jobs could keep a pool's own from its reserved room. */
    if (scope == SCOPE_SITE && is_in_pool(g))
        use.of[DIM_JOBS] = 0;
    return use;
}

struct amount tally_charge(const struct gang *g, enum scope scope)
{
    struct amount use = tally_use(g, scope);
    if (scope == SCOPE_POOL || !is_in_pool(g))
        return use;
    struct amount idle = amount_excess(g->reserve->reserved, &g->reserve->tally.claimed);
    return amount_excess(use, &idle);
}

static void post(struct scene *scene, const struct gang *g, enum scope scope, int64_t times)
{
    struct tally *tally = tally_of(scene, g, scope);
    if (!tally)
        return;
    struct amount use = tally_use(g, scope), charge = tally_charge(g, scope);
    amount_add(&tally->used, &use, times);
    amount_add(g->is_spot ? &tally->borrowed : &tally->claimed, &charge, times);
    if (g->is_service)
        amount_add(&tally->standing, &charge, times);
    if (g->is_leaving)
        amount_add(&tally->leaving, &use, times);
}

/* A charge depends on the pool's books without the gang, so those go last here, and first below. */
void tally_enter(struct scene *scene, const struct gang *g)
{
    post(scene, g, SCOPE_SITE, 1);
    post(scene, g, SCOPE_PROJECT, 1);
    post(scene, g, SCOPE_POOL, 1);
}

void tally_remove(struct scene *scene, const struct gang *g)
{
    EACH_SCOPE(scope)
        post(scene, g, scope, -1);
}

static struct amount growth_by(const struct reserve *r, const struct amount *more)
{
    struct amount grown = amount_excess(r->tally.claimed, &r->reserved);
    return amount_excess(*more, &grown);
}

struct amount tally_growth(const struct reserve *r)
{
    struct amount more = amount_excess(r->wanted, &r->reserved);
    return growth_by(r, &more);
}

void tally_reserve(struct scene *scene, struct reserve *r, const struct amount *more)
{
    struct amount growth = growth_by(r, more);
    struct tally *const above[] = {&r->tenant->tally, &scene->site};
    for (size_t i = 0; i < COUNT_OF(above); i++) {
        amount_add(&above[i]->claimed, &growth, 1);
        amount_add(&above[i]->standing, more, 1);
    }
    amount_add(&r->reserved, more, 1);
}

void tally_open(struct scene *scene)
{
    for (size_t i = 0; i < scene->reserve_count; i++) {
        struct reserve *r = &scene->reserves[i];
        struct amount reserved = r->reserved;
        r->reserved = (struct amount){0};
        tally_reserve(scene, r, &reserved);
    }
    scene->queue = NEW_ARRAY(struct gang *, scene->gang_count + 1);
    scene->holders = NEW_ARRAY(struct gang *, scene->gang_count + 1);
    for (size_t i = 0; i < scene->gang_count; i++) {
        struct gang *g = &scene->gangs[i];
        if (!g->is_active) {
            scene->queue[scene->queue_count++] = g;
            continue;
        }
        scene->holders[scene->holder_count++] = g;
        tally_enter(scene, g);
        if (g->parent)
            g->parent->has_child = true;
    }
}
