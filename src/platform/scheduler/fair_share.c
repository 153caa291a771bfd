#include "platform/scheduler/fair_share.h"

#include <limits.h>
#include <math.h>

#include "base/mem.h"

#define HALF_LIFE_US 86400e6

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum sort { SORT_SERVICE, SORT_JOB, SORT_SPOT, SORT_BARRED, SORT_COUNT };

double fair_share_of(const struct amount *need, const struct amount *site)
{
    double share = 0;
    EACH_DIMENSION(d)
        if (need->of[d] > 0 && site->of[d] > 0)
            share = MAX(share, (double)need->of[d] / (double)site->of[d]);
    return share;
}

double fair_share_decayed(double past_use, int64_t elapsed_us)
{
    return past_use * exp2(-(double)MAX(elapsed_us, 0) / HALF_LIFE_US);
}

double fair_share_accrued(double share, int64_t held_us)
{
    return share - fair_share_decayed(share, held_us);
}

static enum sort sort_of(const struct gang *g)
{
    return g->decision.ruling ? SORT_BARRED
           : g->is_service    ? SORT_SERVICE
           : g->is_spot       ? SORT_SPOT
                              : SORT_JOB;
}

/* What a gang is sorted by. A long queue's gangs would not stay in the cache, and these do. */
struct key {
    enum sort sort;
    int urgency;
    double rank;
    int64_t id;
    struct gang *gang;
};

static int compare(const void *left, const void *right)
{
    const struct key *a = left, *b = right;
    if (a->sort != b->sort)
        return COMPARE(a->sort, b->sort);
    if (a->urgency != b->urgency)
        return COMPARE(b->urgency, a->urgency);
    int by_rank = COMPARE(a->rank, b->rank);
    return by_rank ? by_rank : COMPARE(a->id, b->id);
}

/* Priorities and shares alone could put a job off for ever. If every old job went first, though, a
 * long backlog would put an end to both, so there is one turn in each period. */
static void give_turn(struct scene *scene)
{
    struct gang *oldest = NULL;
    for (size_t i = 0; i < scene->queue_count; i++) {
        struct gang *g = scene->queue[i];
        if (sort_of(g) == SORT_JOB && (!oldest || g->id < oldest->id))
            oldest = g;
    }
    if (oldest)
        oldest->has_turn =
            scene->now_us - MAX(oldest->since_us, scene->last_turn_us) >= scene->patience_us;
}

static void add_up_use(struct scene *scene)
{
    for (size_t i = 0; i < scene->tenant_count; i++)
        scene->tenants[i].use = scene->tenants[i].past_use;
    for (size_t i = 0; i < scene->holder_count; i++) {
        const struct gang *g = scene->holders[i];
        double share = g->is_service ? 0 : fair_share_of(&g->need, &scene->site.limit);
        g->tenant->use += share + fair_share_accrued(share, scene->now_us - g->since_us);
    }
}

void fair_share_sort(struct scene *scene)
{
    give_turn(scene);
    add_up_use(scene);
    size_t count = scene->queue_count, places[SORT_COUNT] = {0};
    struct key *keys = NEW_ARRAY(struct key, count + 1);
    for (size_t i = 0; i < count; i++) {
        struct gang *g = scene->queue[i];
        keys[i] = (struct key){sort_of(g), g->has_turn ? INT_MAX : g->priority, 0, g->id, g};
    }
    qsort(keys, count, sizeof *keys, compare); /* with no ranks: each project's own, in order */
    for (struct key *key = keys; key < keys + count; key++) {
        struct tenant *tenant = key->gang->tenant;
        if (key->sort == SORT_JOB || key->sort == SORT_SPOT) {
            key->rank = tenant->use / tenant->weight;
            tenant->use += fair_share_of(&key->gang->need, &scene->site.limit);
        }
    }
    qsort(keys, count, sizeof *keys, compare);
    for (size_t i = 0; i < count; i++) {
        scene->queue[i] = keys[i].gang;
        scene->queue[i]->place = places[keys[i].sort]++;
    }
    free(keys);
}
