#include "platform/control/pool/held_nodes.h"

#include "base/mem.h"
#include "platform/control/fitting.h"
#include "platform/control/pool/shapes.h"
#include "platform/control/reservations.h"

struct plans {
    struct arena arena;
    json_t *resources; /* that they point into */
    struct pool_plan *items;
    size_t count;
};

static const char *keep(struct arena *arena, const char *text)
{
    return arena_copy(arena, slice_of(text)).data;
}

static struct pool_plan plan_of(const struct yard *yard, struct arena *arena,
                                const struct pool_record *p, const json_t *resource)
{
    size_t count = shape_count(resource);
    struct replica_plan *machines = arena_alloc(arena, (count + 1) * sizeof *machines);
    size_t *counts = arena_alloc(arena, (count + 1) * sizeof *counts);
    bool may_grow = false;
    for (size_t i = 0; i < count; i++) {
        struct shape s = shape_at(resource, i);
        struct machine m = machine_of(&yard->policy, s.machine_spec, DEFAULT_MACHINE_TYPE);
        counts[i] = (size_t)s.least;
        may_grow |= s.most > s.least;
        struct err ignored; /* the cluster will say so */
        (void)!fitting_of_machine(yard, &m, counts[i], &ignored);
        machine_equip(&m, &machines[i]);
    }
    return (struct pool_plan){keep(arena, p->name),
                              keep(arena, p->project.id),
                              keep(arena, p->submitter),
                              machines,
                              counts,
                              count,
                              may_grow};
}

/* One that waits to grow keeps what it had. */
static bool add_pool(const struct yard *yard, struct txn *t, struct pool_record *p, void *context,
                     struct err *err)
{
    struct plans *all = context;
    struct reservation r;
    if (!reservation_find(t, &yard->policy, p->name, &r) ||
        (!reservation_is_granted(&r) && p->state == POOL_PROVISIONING))
        return true;
    json_t *resource = p->previous && !reservation_is_granted(&r)
                           ? json_pack("{sO}", "resourcePools", p->previous)
                           : json_incref(p->resource);
    json_array_append_new(all->resources, resource);
    all->items = mem_resize(all->items, all->count, all->count + 1, sizeof *all->items);
    all->items[all->count++] = plan_of(yard, &all->arena, p, resource);
    return true;
}

bool held_nodes_ask(const struct yard *yard, struct txn *t, struct err *err)
{
    struct executor *e = yard->site.executor;
    if (!e->hold_pools)
        return true;
    struct plans all = {.resources = json_array()};
    bool ok = pool_records_visit(yard, sql_query(t, "SELECT name FROM pools ORDER BY id"), add_pool,
                                 &all, err) &&
              db_check(t, err);
    if (ok)
        e->hold_pools(e, all.items, all.count);
    free(all.items);
    json_decref(all.resources);
    arena_fini(&all.arena);
    return ok;
}

bool held_nodes_are_ready(const struct yard *yard, const struct pool_record *p, struct err *why)
{
    struct executor *e = yard->site.executor;
    if (!e->holds_pool)
        return true;
    struct arena arena = {0};
    struct pool_plan plan = plan_of(yard, &arena, p, p->resource);
    bool are_ready = e->holds_pool(e, &plan, why);
    arena_fini(&arena);
    return are_ready;
}
