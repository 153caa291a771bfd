#include "platform/control/census.h"

#include <stdio.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/timestamp.h"
#include "platform/control/cost/holds.h"
#include "platform/control/past_use.h"
#include "platform/scheduler/scheduler.h"

#define SELECT_GANGS                                                                               \
    "SELECT id, project, millicpus, memory_bytes, accelerator_count, accelerator, pool, "          \
    "priority, is_spot, is_service, phase_time, timeout, time_used, parent, depth"

/* What a gang is made from, in a workload or in a row. */
struct request {
    struct machine_size asked;
    const char *accelerator, *pool;
    int64_t accelerator_count;
    bool is_service;
    int64_t timeout_us, time_used_us;
};

static struct request request_of(const struct workload *w)
{
    return (struct request){
        w->asked,      w->accelerator, w->pool, w->accelerator_count, w->kind->is_service,
        w->timeout_us, w->time_used_us};
}

static struct amount need_of(const struct policy *policy, const struct request *r)
{
    struct amount need = policy_amount(policy, r->asked, r->accelerator, r->accelerator_count);
    if (!r->is_service)
        need.of[DIM_JOBS] = 1;
    else if (r->asked.millicpus) /* unlike the pull of a pool's image, which serves nothing */
        need.of[DIM_REPLICAS] = 1;
    return need;
}

struct amount census_need(const struct policy *policy, const struct workload *w)
{
    struct request request = request_of(w);
    return need_of(policy, &request);
}

struct amount census_site_limit(const struct policy *p)
{
    struct amount limit = {{
        [DIM_JOBS] = (int64_t)p->max_running,
        [DIM_REPLICAS] = UNLIMITED,
        [DIM_MILLICPUS] = p->budget.millicpus,
        [DIM_MEMORY_BYTES] = p->budget.memory_bytes,
        [DIM_SERVING_MILLICPUS] = p->serving_budget.millicpus,
        [DIM_SERVING_MEMORY_BYTES] = p->serving_budget.memory_bytes,
    }};
    for (size_t i = 0; i < p->accelerator_kinds; i++)
        limit.of[DIM_ACCELERATORS + i] = p->accelerators[i].count;
    return limit;
}

static int compare_ids(const void *key, const void *item)
{
    _Static_assert(offsetof(struct gang, id) == 0 && offsetof(struct project, number) == 0,
                   "both begin with what they are sorted by");
    int64_t a = *(const int64_t *)key, b = *(const int64_t *)item;
    return (a > b) - (a < b);
}

static struct gang *find_active(const struct census *s, int64_t id)
{
    return bsearch(&id, s->scene.gangs, s->active_count, sizeof(struct gang), compare_ids);
}

struct gang *census_gang(const struct census *s, int64_t id)
{
    struct gang *active = find_active(s, id);
    return active
               ? active
               : bsearch(&id, s->scene.gangs + s->active_count,
                         s->scene.gang_count - s->active_count, sizeof(struct gang), compare_ids);
}

struct tenant *census_tenant(const struct census *s, int64_t number)
{
    const struct project *project =
        bsearch(&number, s->projects, s->scene.tenant_count, sizeof *project, compare_ids);
    return project ? &s->scene.tenants[project - s->projects] : NULL;
}

const struct project *census_project(const struct census *s, const struct tenant *tenant)
{
    return &s->projects[tenant - s->scene.tenants];
}

struct reserve *census_reserve(const struct census *s, const char *pool)
{
    for (size_t i = 0; *pool && i < s->scene.reserve_count; i++)
        if (strcmp(s->reservations[i].pool, pool) == 0)
            return &s->scene.reserves[i];
    return NULL;
}

static int64_t count(struct cursor c)
{
    return cursor_next(&c) ? cursor_int(&c, 0) : 0;
}

static void read_tenants(struct txn *t, struct census *s, enum census_extent extent, int64_t also)
{
    size_t n = 0;
    s->projects = NEW(struct project);
    struct cursor c =
        sql_query(t,
                  "SELECT number, id FROM projects WHERE number = ? "
                  "OR number IN (SELECT project FROM reservations) "
                  "OR (? AND EXISTS (SELECT 1 FROM workloads INDEXED BY workloads_live_by_project "
                  "                  WHERE phase != 'ended' AND project = number)) ORDER BY number",
                  sql_int(also), sql_int(extent != CENSUS_LIMITS));
    for (; cursor_next(&c); n++) {
        s->projects = mem_resize(s->projects, n, n + 1, sizeof *s->projects);
        s->projects[n].number = cursor_int(&c, 0);
        snprintf(s->projects[n].id, sizeof s->projects[n].id, "%s", cursor_text(&c, 1));
    }
    s->scene.tenant_count = n;
    s->scene.tenants = NEW_ARRAY(struct tenant, n + 1);
    for (size_t i = 0; i < n; i++) {
        const struct project *project = &s->projects[i];
        const json_t *weight = json_object_get(s->yard->policy.shares, project->id);
        s->scene.tenants[i] = (struct tenant){
            .tally.limit = quota_of(t, s->yard, project),
            .weight = weight ? json_number_value(weight) : 1,
            .past_use = past_use_of(t, project->number, s->scene.now_us),
        };
    }
}

static void read_reserves(struct txn *t, struct census *s)
{
    size_t n;
    s->reservations = reservations_load(t, &s->yard->policy, &n);
    s->scene.reserves = NEW_ARRAY(struct reserve, n + 1);
    for (size_t i = 0; i < n; i++) {
        const struct reservation *stored = &s->reservations[i];
        struct reserve *r = &s->scene.reserves[i];
        *r = (struct reserve){
            {stored->maximum}, census_tenant(s, stored->project), stored->wanted, stored->reserved};
        r->tally.limit.of[DIM_JOBS] = r->tally.limit.of[DIM_REPLICAS] = UNLIMITED;
    }
    s->scene.reserve_count = n;
}

static const char *keep(struct census *s, struct path text)
{
    return arena_copy(&s->arena, slice_of(text.text)).data;
}

static void fill_gang(struct census *s, const struct request *r, struct gang *g)
{
    const struct policy *policy = &s->yard->policy;
    int64_t grace_us = (int64_t)policy->stop_grace_seconds * SECOND_US;
    g->need = need_of(policy, r);
    g->reserve = census_reserve(s, r->pool);
    g->is_service = r->is_service;
    g->longest_us = r->timeout_us ? r->timeout_us - r->time_used_us + grace_us : NEVER;
    if (*r->pool && !g->reserve)
        g->hold = keep(s, path_format("Its pool, %s, is gone.", path_name(r->pool)));
    if (r->accelerator_count && policy_dimension(policy, r->accelerator) == DIM_COUNT)
        g->hold = keep(s, path_format("It needs %lld %s, and the site has none.",
                                      (long long)r->accelerator_count, r->accelerator));
}

struct gang census_imagine(struct census *s, const struct workload *w)
{
    struct gang g = {.tenant = census_tenant(s, w->project.number), .is_spot = w->is_spot};
    struct request request = request_of(w);
    fill_gang(s, &request, &g);
    return g;
}

/* A parent has a lower id than its child, so one that is active has been read already. */
static struct gang *read_gang(struct census *s, struct cursor *c)
{
    struct gang *g = &s->scene.gangs[s->scene.gang_count++];
    struct request request = {
        .asked = {cursor_int(c, 2), cursor_int(c, 3)},
        .accelerator_count = cursor_int(c, 4),
        .pool = cursor_text(c, 6),
        .is_service = cursor_int(c, 9),
        .timeout_us = cursor_int(c, 11),
        .time_used_us = cursor_int(c, 12),
    };
    request.accelerator = request.accelerator_count ? cursor_text(c, 5) : "";
    g->id = cursor_int(c, 0);
    g->tenant = census_tenant(s, cursor_int(c, 1));
    g->priority = (int)cursor_int(c, 7);
    g->is_spot = cursor_int(c, 8);
    g->since_us = cursor_int(c, 10);
    g->parent = find_active(s, cursor_int(c, 13));
    g->depth = (int)cursor_int(c, 14);
    fill_gang(s, &request, g);
    return g;
}

static void read_active(struct txn *t, struct census *s)
{
    struct cursor c = sql_query(t, SELECT_GANGS ", is_cancelled OR eviction != '', only_waits "
                                                "FROM workloads "
                                                "INDEXED BY workloads_active "
                                                "WHERE phase = 'active' ORDER BY id");
    for (; cursor_next(&c); s->active_count++) {
        struct gang *g = read_gang(s, &c);
        g->is_active = true;
        g->is_leaving = cursor_int(&c, 15);
        if (cursor_int(&c, 16)) {
            g->need = (struct amount){0};
            g->parent = NULL;
        }
    }
}

static void read_waiting(struct txn *t, struct census *s)
{
    struct cursor c = sql_query(t, SELECT_GANGS " FROM workloads INDEXED BY workloads_queue "
                                                "WHERE phase = 'waiting' ORDER BY id");
    s->holds = holds_load(t);
    while (cursor_next(&c)) {
        struct gang *g = read_gang(s, &c);
        if (s->holds && !g->hold && !g->is_service)
            g->hold = holds_reason(s->holds, t, cursor_int(&c, 1), g->id);
    }
}

void census_take(struct txn *t, const struct yard *yard, enum census_extent extent,
                 int64_t project_number, struct census *s)
{
    *s = (struct census){
        yard,
        {.now_us = timestamp_now(),
         .patience_us = (int64_t)yard->policy.patience_seconds * SECOND_US,
         .last_turn_us = count(sql_query(t, "SELECT time FROM last_turn")),
         .site.limit = census_site_limit(&yard->policy)},
    };
    read_tenants(t, s, extent, project_number);
    read_reserves(t, s);
    int64_t live = extent == CENSUS_LIMITS
                       ? 0
                       : count(sql_query(t, "SELECT count(*) FROM workloads INDEXED BY "
                                            "workloads_active WHERE phase = 'active'"));
    if (extent == CENSUS_ALL)
        live += count(sql_query(t, "SELECT count(*) FROM workloads INDEXED BY workloads_waiting "
                                   "WHERE phase = 'waiting'"));
    s->scene.gangs = NEW_ARRAY(struct gang, (size_t)live + 1);
    if (extent != CENSUS_LIMITS)
        read_active(t, s);
    if (extent == CENSUS_ALL)
        read_waiting(t, s);
}

void census_fini(struct census *s)
{
    scheduler_fini(&s->scene);
    free(s->scene.gangs);
    free(s->scene.reserves);
    free(s->scene.tenants);
    free(s->reservations);
    free(s->projects);
    holds_free(s->holds);
    arena_fini(&s->arena);
}
