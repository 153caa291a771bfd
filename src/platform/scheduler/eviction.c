#include "platform/scheduler/eviction.h"

#include <stdlib.h>

#include "base/mem.h"
#include "platform/scheduler/fair_share.h"
#include "platform/scheduler/tally.h"

/* What must still be freed for a gang, in each scope. Less than nothing is nothing. */
struct shortage {
    const struct gang *gang;
    struct amount in[SCOPE_COUNT];
};

/* Lending and lowered limits can leave too little even without spot jobs. The claim then still
 * holds, except on the site's accelerators, which cannot be shared. */
static struct amount find_shortage(struct scene *scene, const struct gang *g, enum scope scope)
{
    const struct tally *tally = tally_of(scene, g, scope);
    struct amount use = tally_use(g, scope), shortage = {0};
    EACH_DIMENSION(d) {
        bool is_accelerator = d >= DIM_ACCELERATORS;
        if (use.of[d] == 0 || (g->is_lent_room && !is_accelerator))
            continue;
        shortage.of[d] = tally->used.of[d] + use.of[d] - tally->limit.of[d];
        if (!is_accelerator || scope != SCOPE_SITE)
            shortage.of[d] = MIN(shortage.of[d], tally->borrowed.of[d]);
    }
    return shortage;
}

static struct decision judge(const struct shortage *s, enum ruling if_short)
{
    for (enum scope scope = SCOPE_PROJECT; scope < SCOPE_COUNT; scope++) {
        enum dimension d = amount_first_lack(&s->in[scope], (struct amount){0});
        if (d != DIM_COUNT)
            return (struct decision){if_short, scope, d};
    }
    return (struct decision){RULED_START};
}

static bool is_met(const struct shortage *s)
{
    return judge(s, RULED_NO_ROOM).ruling == RULED_START;
}

static struct shortage relieved(struct shortage s, const struct gang *victim, int64_t times)
{
    amount_add(&s.in[SCOPE_SITE], &victim->need, -times);
    if (victim->tenant == s.gang->tenant)
        amount_add(&s.in[SCOPE_PROJECT], &victim->need, -times);
    return s;
}

static bool would_help(const struct shortage *s, const struct gang *victim)
{
    bool is_own = victim->tenant == s->gang->tenant;
    EACH_DIMENSION(d)
        if (victim->need.of[d] > 0 &&
            (s->in[SCOPE_SITE].of[d] > 0 || (is_own && s->in[SCOPE_PROJECT].of[d] > 0)))
            return true;
    return false;
}

static bool may_evict(const struct gang *victim, const struct gang *g)
{
    for (const struct gang *ancestor = g->parent; ancestor; ancestor = ancestor->parent)
        if (ancestor == victim)
            return false;
    return victim->is_spot && victim->is_active && !victim->is_leaving &&
           victim->decision.ruling != RULED_EVICT;
}

/* The lowest priority; then the smallest that is enough, or else the largest; then the youngest. */
static bool is_better(const struct scene *scene, const struct shortage *s, const struct gang *a,
                      const struct gang *b)
{
    if (a->priority != b->priority)
        return a->priority < b->priority;
    struct shortage without_a = relieved(*s, a, 1), without_b = relieved(*s, b, 1);
    bool is_enough = is_met(&without_a);
    if (is_enough != is_met(&without_b))
        return is_enough;
    double share_a = fair_share_of(&a->need, &scene->site.limit);
    double share_b = fair_share_of(&b->need, &scene->site.limit);
    if (share_a < share_b || share_a > share_b)
        return (share_a < share_b) == is_enough;
    return a->since_us > b->since_us;
}

static struct gang *choose(const struct scene *scene, const struct shortage *s)
{
    struct gang *best = NULL;
    for (size_t i = 0; i < scene->holder_count; i++) {
        struct gang *g = scene->holders[i];
        if (may_evict(g, s->gang) && would_help(s, g) && (!best || is_better(scene, s, g, best)))
            best = g;
    }
    return best;
}

static void evict(struct scene *scene, struct gang *victim)
{
    tally_remove(scene, victim);
    victim->is_leaving = true;
    tally_enter(scene, victim);
}

/* A later choice can make an earlier one needless, so each is then looked at again. */
static bool evict_for(struct scene *scene, struct shortage s, struct decision lack)
{
    struct gang **victims = NEW_ARRAY(struct gang *, scene->holder_count + 1), *victim;
    size_t count = 0;
    while (!is_met(&s) && (victim = choose(scene, &s))) {
        victim->decision = (struct decision){RULED_EVICT, lack.scope, lack.dimension};
        victims[count++] = victim;
        s = relieved(s, victim, 1);
    }
    bool is_enough = is_met(&s);
    while (count) {
        victim = victims[--count];
        struct shortage if_spared = relieved(s, victim, -1);
        if (is_enough && !is_met(&if_spared)) {
            evict(scene, victim);
        } else {
            victim->decision = (struct decision){RULED_NOTHING};
            s = if_spared;
        }
    }
    free(victims);
    return is_enough;
}

struct decision eviction_clear(struct scene *scene, const struct gang *g)
{
    struct shortage s = {g};
    for (enum scope scope = SCOPE_PROJECT; scope < SCOPE_COUNT; scope++)
        s.in[scope] = find_shortage(scene, g, scope);
    struct decision decision = judge(&s, RULED_CLEARING);
    if (decision.ruling == RULED_START)
        return decision;
    for (enum scope scope = SCOPE_PROJECT; scope < SCOPE_COUNT; scope++)
        EACH_DIMENSION(d)
            s.in[scope].of[d] = s.in[scope].of[d] > 0
                                    ? s.in[scope].of[d] - tally_of(scene, g, scope)->leaving.of[d]
                                    : -UNLIMITED;
    struct decision lack = judge(&s, RULED_NO_ROOM);
    return is_met(&s) || evict_for(scene, s, lack) ? decision : lack;
}
