#include "platform/scheduler/scheduler.h"

#include <stdlib.h>

#include "platform/scheduler/backfill.h"
#include "platform/scheduler/eviction.h"
#include "platform/scheduler/fair_share.h"
#include "platform/scheduler/tally.h"

static const struct decision no_objection = {RULED_NOTHING};

static struct decision if_lacking(enum ruling ruling, enum scope scope, const struct amount *need,
                                  struct amount room)
{
    enum dimension d = amount_first_lack(need, room);
    return d == DIM_COUNT ? no_objection : (struct decision){ruling, scope, d};
}

/* What a gang that is lent room must still find for itself. */
static struct amount unlent(const struct gang *g, struct amount a)
{
    for (enum dimension d = 0; g->is_lent_room && d < DIM_ACCELERATORS; d++)
        a.of[d] = 0;
    return a;
}

struct decision scheduler_screen(struct scene *scene, const struct gang *g)
{
    if (g->hold)
        return (struct decision){RULED_HELD};
    struct decision v = no_objection, shut_out = no_objection;
    if (g->reserve)
        v = if_lacking(RULED_TOO_LARGE, SCOPE_POOL, &g->need, g->reserve->tally.limit);
    struct amount own = g->reserve && !g->is_spot ? g->reserve->reserved : (struct amount){0};
    for (enum scope scope = SCOPE_PROJECT; !v.ruling && scope < SCOPE_COUNT; scope++) {
        const struct tally *tally = tally_of(scene, g, scope);
        struct amount least = amount_excess(tally_use(g, scope), &own);
        v = if_lacking(RULED_TOO_LARGE, scope, &least, amount_minus(tally->limit, &own));
        if (!shut_out.ruling && !g->is_spot && !g->is_service)
            shut_out = if_lacking(RULED_SHUT_OUT, scope, &least,
                                  amount_minus(tally->limit, &tally->standing));
    }
    return v.ruling ? v : shut_out;
}

static struct decision check_claim(struct scene *scene, const struct gang *g, enum scope scope)
{
    const struct tally *tally = tally_of(scene, g, scope);
    if (!tally)
        return no_objection;
    struct amount charge = unlent(g, tally_charge(g, scope));
    struct amount room = amount_minus(tally->limit, &tally->claimed);
    struct decision v = if_lacking(RULED_NO_ROOM, scope, &charge, room);
    if (v.ruling || g->is_service || g->is_lent_room)
        return v;
    v = if_lacking(RULED_BEHIND, scope, &charge, amount_minus(room, &tally->kept));
    enum dimension d = v.ruling ? v.dimension : backfill_first_lack(scene, g, scope);
    return d == DIM_COUNT ? no_objection : (struct decision){RULED_BEHIND, scope, d};
}

static struct decision check_claims(struct scene *scene, const struct gang *g)
{
    struct decision v = no_objection;
    for (enum scope scope = 0; !v.ruling && scope < SCOPE_COUNT; scope++)
        v = check_claim(scene, g, scope);
    return v;
}

/* A spot job needs only that the room is idle. */
static struct decision check_idle(struct scene *scene, const struct gang *g)
{
    struct decision v = no_objection;
    struct amount need = unlent(g, g->need);
    for (enum scope scope = SCOPE_PROJECT; !v.ruling && scope < SCOPE_COUNT; scope++) {
        const struct tally *tally = tally_of(scene, g, scope);
        struct amount room = amount_minus(tally->limit, &tally->used);
        v = if_lacking(RULED_NO_ROOM, scope, &need, room);
        if (!v.ruling && tally->first_borrower && !g->is_lent_room)
            v = if_lacking(RULED_BEHIND, scope, &need,
                           amount_minus(room, &tally->first_borrower->need));
    }
    return v;
}

static bool is_admitted(const struct gang *g)
{
    return g->decision.ruling == RULED_START || g->decision.ruling == RULED_CLEARING;
}

static bool try_to_admit(struct scene *scene, struct gang *g)
{
    g->decision = g->is_spot ? check_idle(scene, g) : check_claims(scene, g);
    if (!g->decision.ruling)
        g->decision = g->is_spot ? (struct decision){RULED_START} : eviction_clear(scene, g);
    if (!is_admitted(g))
        return false;
    if (!g->is_spot && !g->is_service)
        backfill_take(scene, g);
    tally_enter(scene, g);
    scene->holders[scene->holder_count++] = g;
    if (g->parent)
        g->parent->has_child = true;
    return true;
}

/* A replica or a reservation has no end to plan round, so later jobs simply leave its room alone.
 * That is only worth doing if the ends of jobs can make the room. */
static void keep_room(struct tally *const tallies[], const struct amount amounts[],
                      enum scope widest)
{
    for (enum scope scope = SCOPE_PROJECT; scope < SCOPE_COUNT; scope++) {
        const struct tally *tally = tallies[scope];
        struct amount at_best = amount_minus(tally->limit, &tally->standing);
        if (!amount_fits(&amounts[scope], amount_minus(at_best, &tally->kept)))
            return;
    }
    for (enum scope scope = SCOPE_PROJECT; scope <= widest; scope++)
        amount_add(&tallies[scope]->kept, &amounts[scope], 1);
}

static void serve_service(struct scene *scene, struct gang *g)
{
    if (!try_to_admit(scene, g))
        keep_room((struct tally *[]){NULL, &g->tenant->tally, &scene->site},
                  (struct amount[]){{{0}}, g->need, tally_use(g, SCOPE_SITE)}, g->decision.scope);
}

static struct decision check_growth(const struct reserve *r, const struct tally *tally,
                                    enum scope scope)
{
    struct amount more = amount_excess(r->wanted, &r->reserved), growth = tally_growth(r);
    struct amount room = amount_minus(tally->limit, &tally->claimed);
    struct decision v =
        if_lacking(RULED_SHUT_OUT, scope, &more, amount_minus(tally->limit, &tally->standing));
    if (!v.ruling)
        v = if_lacking(RULED_NO_ROOM, scope, &growth, room);
    return v.ruling ? v
                    : if_lacking(RULED_BEHIND, scope, &growth, amount_minus(room, &tally->kept));
}

static void serve_reserve(struct scene *scene, struct reserve *r)
{
    struct amount more = amount_excess(r->wanted, &r->reserved);
    if (amount_is_zero(&more))
        return;
    struct tally *const tallies[] = {NULL, &r->tenant->tally, &scene->site};
    for (enum scope scope = SCOPE_PROJECT; !r->decision.ruling && scope < SCOPE_COUNT; scope++)
        r->decision = check_growth(r, tallies[scope], scope);
    if (r->decision.ruling) {
        keep_room(tallies, (struct amount[]){{{0}}, more, more}, r->decision.scope);
    } else {
        tally_reserve(scene, r, &more);
        r->decision.ruling = RULED_START;
    }
}

/* One whose claim holds waits only for a spot job that submitted it, and holds up no other. */
static void serve_job(struct scene *scene, struct gang *g)
{
    if (!try_to_admit(scene, g) && (!g->parent || check_claims(scene, g).ruling))
        backfill_promise(scene, g);
}

/* Small spot jobs must not keep a large one from room that only spot jobs are using. */
static void serve_spot(struct scene *scene, struct gang *g)
{
    if (try_to_admit(scene, g))
        return;
    for (enum scope scope = SCOPE_PROJECT; scope < SCOPE_COUNT; scope++) {
        const struct tally *tally = tally_of(scene, g, scope);
        struct amount firm = amount_minus(tally->used, &tally->borrowed);
        if (!amount_fits(&g->need, amount_minus(tally->limit, &firm)))
            return;
    }
    for (enum scope scope = SCOPE_PROJECT; scope <= g->decision.scope; scope++)
        if (!tally_of(scene, g, scope)->first_borrower)
            tally_of(scene, g, scope)->first_borrower = g;
}

static bool may_be_lent_room(const struct gang *g)
{
    const struct gang *parent = g->parent;
    return parent && !parent->has_child && !parent->is_leaving &&
           parent->depth < MAX_LENDING_DEPTH && !g->is_service &&
           g->decision.ruling != RULED_HELD && g->decision.ruling != RULED_TOO_LARGE;
}

/* A job may be waiting for its child, which must then not wait for the job. */
static void serve_children(struct scene *scene, bool of_spot)
{
    for (size_t i = 0; i < scene->queue_count; i++) {
        struct gang *g = scene->queue[i];
        if (g->is_spot != of_spot || is_admitted(g) || !may_be_lent_room(g))
            continue;
        struct decision before = g->decision;
        if (try_to_admit(scene, g))
            continue;
        g->is_lent_room = true;
        g->is_lent_room = try_to_admit(scene, g);
        if (!g->is_lent_room)
            g->decision = before;
    }
}

/* Ends on paper the jobs that are stuck, or those that are not; or puts them back. */
static void suppose(struct scene *scene, bool are_stuck,
                    void (*change)(struct scene *, const struct gang *))
{
    for (size_t i = 0; i < scene->holder_count; i++)
        if (!scene->holders[i]->is_service && scene->holders[i]->is_stuck == are_stuck)
            change(scene, scene->holders[i]);
}

/* The youngest of the children that have waited too long, and would find their accelerators. */
static struct gang *find_overdue_child(struct scene *scene)
{
    struct gang *youngest = NULL;
    for (size_t i = 0; i < scene->queue_count; i++) {
        struct gang *g = scene->queue[i];
        if (!may_be_lent_room(g) || scene->now_us - g->since_us < scene->patience_us)
            continue;
        struct gang lent = *g;
        lent.is_lent_room = true;
        if (!check_idle(scene, &lent).ruling &&
            (g->is_spot || !check_claims(scene, &lent).ruling) &&
            (!youngest || g->id > youngest->id))
            youngest = g;
    }
    return youngest;
}

/* Accelerators cannot be lent, so jobs that hold them can wait for each other's children. They may
 * also not be waiting at all, which only time tells. The youngest child then gives way. */
static void break_deadlock(struct scene *scene)
{
    bool is_any_stuck = false;
    for (size_t i = 0; i < scene->queue_count; i++)
        if (may_be_lent_room(scene->queue[i]))
            for (struct gang *g = scene->queue[i]->parent; g; g = g->parent)
                is_any_stuck = g->is_stuck = true;
    if (!is_any_stuck)
        return;
    suppose(scene, false, tally_remove);
    bool can_go_on = find_overdue_child(scene) != NULL;
    suppose(scene, true, tally_remove);
    struct gang *child = can_go_on ? NULL : find_overdue_child(scene);
    suppose(scene, true, tally_enter);
    suppose(scene, false, tally_enter);
    if (child)
        child->decision.ruling = RULED_DEADLOCK;
}

void scheduler_pass(struct scene *scene)
{
    tally_open(scene);
    struct gang **queue = scene->queue, **end = queue + scene->queue_count, **g;
    for (g = queue; g < end; g++)
        (*g)->decision = scheduler_screen(scene, *g);
    fair_share_sort(scene);

    for (g = queue; g < end; g++)
        if ((*g)->is_service && !(*g)->decision.ruling)
            serve_service(scene, *g);
    for (size_t i = 0; i < scene->reserve_count; i++)
        serve_reserve(scene, &scene->reserves[i]);
    serve_children(scene, false);
    bool is_clearing = false;
    for (g = queue; g < end; g++) {
        if (!(*g)->is_spot && !(*g)->decision.ruling)
            serve_job(scene, *g);
        is_clearing |= (*g)->decision.ruling == RULED_CLEARING;
    }
    if (!is_clearing) /* or a child that has just been evicted would come straight back */
        serve_children(scene, true);
    for (g = queue; g < end; g++)
        if (!(*g)->decision.ruling)
            serve_spot(scene, *g);
    break_deadlock(scene);
}

void scheduler_fini(struct scene *scene)
{
    free(scene->queue);
    free(scene->holders);
}
