#include "platform/control/cost/idle.h"
#include "platform/control/census.h"

#include <stdio.h>
#include <stdlib.h>

#include "platform/control/cost/accounts.h"
#include "platform/control/cost/tab.h"
#include "platform/control/machine_spec.h"
#include "platform/control/reservations.h"
#include "platform/db/resources.h"

struct leveller {
    struct txn *t;
    const struct yard *yard;
    int64_t time_us;
    struct tabs tabs; /* a pool's has its id cleared once it has been dealt with */
};

static struct amount amount_of(const struct policy *policy, const struct allotment *given)
{
    return policy_amount(policy, given->size, given->accelerator, given->accelerator_count);
}

static bool is_serving(struct txn *t, const struct tab *tab)
{
    struct cursor c =
        sql_query(t, "SELECT 1 FROM workloads WHERE id = ? AND is_service", sql_int(tab->workload));
    return cursor_next(&c);
}

/* What a pool's own jobs leave of its reservation. */
static struct amount unused_of(const struct leveller *l, const struct reservation *r)
{
    struct amount held = {0};
    for (const struct tab *tab = l->tabs.items; tab < l->tabs.items + l->tabs.count; tab++) {
        if (tab->workload != TAB_OF_POOL && strcmp(tab->pool, r->pool) == 0) {
            struct amount one = amount_of(&l->yard->policy, &tab->given);
            amount_add(&held, &one, 1);
        }
    }
    return amount_excess(r->reserved, &held);
}

/* How far jobs and unused reservations together exceed the site: spot jobs have borrowed that. */
static struct amount count_borrowed(const struct leveller *l, const struct reservation *all,
                                    size_t count)
{
    const struct policy *policy = &l->yard->policy;
    struct amount taken = {0}, spot = {0};
    for (const struct tab *tab = l->tabs.items; tab < l->tabs.items + l->tabs.count; tab++) {
        struct amount one = amount_of(policy, &tab->given);
        if (tab->workload != TAB_OF_POOL && is_serving(l->t, tab))
            one.of[DIM_MILLICPUS] = one.of[DIM_MEMORY_BYTES] = 0; /* they have their own budget */
        amount_add(&taken, &one, tab->workload != TAB_OF_POOL);
        amount_add(&spot, &one, tab->given.is_spot);
    }
    for (size_t i = 0; i < count; i++) {
        struct amount unused = unused_of(l, &all[i]);
        amount_add(&taken, &unused, 1);
    }
    struct amount site = census_site_limit(policy);
    struct amount borrowed = amount_excess(taken, &site);
    EACH_DIMENSION(d)
        borrowed.of[d] = MIN(borrowed.of[d], spot.of[d]);
    return borrowed;
}

static int64_t take(int64_t *left, int64_t most)
{
    int64_t taken = MIN(*left, most);
    *left -= taken;
    return taken;
}

/* As much of `idle` as one of a pool's "resourcePools" accounts for. */
static struct allotment take_part(const struct policy *policy, const json_t *part,
                                  struct amount *idle)
{
    struct machine m =
        machine_of(policy, json_object_get(part, "machineSpec"), DEFAULT_MACHINE_TYPE);
    const json_t *scaling = json_object_get(part, "autoscalingSpec");
    int64_t replicas = MAX(strtoll(json_get_string(part, "replicaCount"), NULL, 10),
                           strtoll(json_get_string(scaling, "minReplicaCount"), NULL, 10));
    struct machine_size each = policy_charge(policy, m.size);
    struct allotment given = {
        .size = {take(&idle->of[DIM_MILLICPUS], replicas * each.millicpus),
                 take(&idle->of[DIM_MEMORY_BYTES], replicas * each.memory_bytes)}};
    snprintf(given.machine_type, sizeof given.machine_type, "%s", m.type);
    enum dimension d =
        m.accelerators.name ? policy_dimension(policy, m.accelerators.name) : DIM_COUNT;
    if (d != DIM_COUNT) {
        snprintf(given.accelerator, sizeof given.accelerator, "%s", m.accelerators.name);
        given.accelerator_count = take(&idle->of[d], replicas * m.accelerators.count);
    }
    return given;
}

static bool is_alike(const struct allotment *a, const struct allotment *b)
{
    return a->size.millicpus == b->size.millicpus && a->size.memory_bytes == b->size.memory_bytes &&
           a->accelerator_count == b->accelerator_count &&
           strcmp(a->machine_type, b->machine_type) == 0 &&
           strcmp(a->accelerator, b->accelerator) == 0;
}

/* Ends that are close together can be seen out of order. A pool's tab never goes back, as that
 * could charge it for room that a job held. */
static void level_part(struct leveller *l, struct tab *wanted)
{
    for (struct tab *tab = l->tabs.items; tab < l->tabs.items + l->tabs.count; tab++) {
        if (!tab->id || tab->workload != TAB_OF_POOL || tab->position != wanted->position ||
            strcmp(tab->pool, wanted->pool) != 0)
            continue;
        bool stands = tab->account == wanted->account && is_alike(&tab->given, &wanted->given);
        wanted->since_us = MAX(wanted->since_us, tab->since_us);
        if (!stands)
            tab_close(l->t, tab, wanted->since_us);
        tab->id = 0;
        if (stands)
            return;
    }
    tab_open(l->t, wanted);
}

static void level_pool(struct leveller *l, const struct reservation *r, struct amount idle)
{
    struct err absent;
    json_t *pool = resource_get(l->t, r->pool, &absent);
    bool awaits_nodes = l->yard->policy.is_cluster && !json_object_get(pool, "startTime");
    const json_t *parts = awaits_nodes ? NULL : json_object_get(pool, "resourcePools");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        struct tab wanted = {
            .account = account_of_pool(l->t, r->project, r->pool, pool),
            .workload = TAB_OF_POOL,
            .position = (int64_t)i,
            .given = take_part(&l->yard->policy, json_array_get(parts, i), &idle),
            .since_us = l->time_us,
        };
        snprintf(wanted.pool, sizeof wanted.pool, "%s", r->pool);
        wanted.hourly = prices_hourly(&l->yard->prices, &l->yard->policy, &wanted.given);
        level_part(l, &wanted);
    }
    json_decref(pool);
}

void idle_level(struct txn *t, const struct yard *yard, int64_t time_us)
{
    size_t count;
    struct reservation *all = reservations_load(t, &yard->policy, &count);
    struct leveller l = {t, yard, time_us, tabs_load(t, count ? TABS_OF_ALL : TAB_OF_POOL)};
    struct amount borrowed = count_borrowed(&l, all, count);
    for (size_t i = 0; i < count; i++) {
        struct amount unused = unused_of(&l, &all[i]);
        level_pool(&l, &all[i], amount_excess(unused, &borrowed));
        borrowed = amount_excess(borrowed, &unused);
    }
    for (struct tab *tab = l.tabs.items; tab < l.tabs.items + l.tabs.count; tab++)
        if (tab->id && tab->workload == TAB_OF_POOL)
            tab_close(t, tab, MAX(time_us, tab->since_us));
    free(l.tabs.items);
    free(all);
}
