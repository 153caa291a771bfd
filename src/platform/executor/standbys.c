#include "platform/executor/standbys.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "runner/protocol.h"

#define REPLACEMENT_SECONDS 0.5 /* the job that took a standby has this long to itself */
#define FIRST_RETRY_SECONDS 1.0
#define LONGEST_RETRY_SECONDS 300.0
#define STEADY_SECONDS                                                                             \
    60 /* after waiting this long, a standby's death starts the back-off anew                      \
        */
#define SWEEP_SECONDS 0.1

/* The standbys of one warm_plan. */
struct supply {
    struct supply *next;
    json_t *identity;
    struct slot *slots;
    size_t wanted;
    bool is_named, is_built, was_used;
    bool is_hopeless; /* this site can have no such standby */
    double next_launch, retry_seconds, steady_time;
    struct err problem;
};

static json_t *identity_of(const struct warm_plan *plan)
{
    const struct replica_plan *r = plan->gang.replicas;
    return json_pack("{ss ss ss sI sf sI so? so?}", "pool", plan->gang.pool, "project",
                     plan->gang.project_id, "image", r->image, "generation",
                     (json_int_t)plan->generation, "cpus", r->cpus, "memory",
                     (json_int_t)r->memory_bytes, "env", json_deep_copy(r->env), "modules",
                     json_deep_copy(plan->modules));
}

static struct supply *supply_for(struct standbys *all, const struct warm_plan *plan)
{
    json_t *identity = identity_of(plan);
    struct supply **at = &all->supplies;
    while (*at && ((*at)->is_named || !json_equal((*at)->identity, identity)))
        at = &(*at)->next;
    if (!*at) {
        *at = NEW(struct supply);
        (*at)->identity = json_incref(identity);
    }
    json_decref(identity);
    (*at)->is_named = true;
    return *at;
}

static void drop_slot(struct standbys *all, struct slot **at)
{
    struct slot *slot = *at;
    *at = slot->next;
    slot_free(&all->site, slot);
    all->sweep_due = MIN(all->sweep_due, clock_seconds() + SWEEP_SECONDS);
}

static void drop_unnamed(struct standbys *all)
{
    for (struct supply **at = &all->supplies, *supply; (supply = *at);) {
        if (supply->is_named) {
            supply->is_named = false;
            at = &supply->next;
            continue;
        }
        *at = supply->next;
        while (supply->slots)
            drop_slot(all, &supply->slots);
        json_decref(supply->identity);
        free(supply);
    }
}

void standbys_fini(struct standbys *all)
{
    drop_unnamed(all);
}

static void note_failure(struct supply *supply, const struct err *failure)
{
    double now = clock_seconds();
    supply->problem = *failure;
    supply->was_used = false; /* yielding may be what made it too slow */
    if (now < supply->next_launch && supply->retry_seconds > 0) /* those that began together */
        return;
    if (supply->steady_time > 0 && now >= supply->steady_time)
        supply->retry_seconds = 0;
    supply->steady_time = 0;
    supply->retry_seconds =
        CLAMP(2 * supply->retry_seconds, FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS);
    supply->next_launch = now + supply->retry_seconds;
    log_warning("warming %s for %s failed, and is tried again in %.0f s: %s",
                json_get_string(supply->identity, "image"),
                json_get_string(supply->identity, "pool"), supply->retry_seconds, failure->message);
}

static bool listen_to(struct standbys *all, struct supply *supply)
{
    bool has_news = false;
    for (struct slot **at = &supply->slots; *at;) {
        struct err failure;
        enum slot_news news = slot_listen(*at, &failure);
        has_news |= news != SLOT_QUIET;
        if (news == SLOT_FAILED) {
            note_failure(supply, &failure);
        } else if (news != SLOT_QUIET) {
            supply->is_built = true;
            supply->steady_time = clock_seconds() + STEADY_SECONDS;
            supply->problem = (struct err){0};
        }
        if (news == SLOT_FAILED || news == SLOT_BUILT)
            drop_slot(all, at);
        else
            at = &(*at)->next;
    }
    return has_news;
}

bool standbys_listen(struct standbys *all)
{
    bool has_news = false;
    for (struct supply *supply = all->supplies; supply; supply = supply->next)
        has_news |= listen_to(all, supply);
    return has_news;
}

static bool check_possible(const struct run_plan *plan, struct err *err)
{
    if (!plan->interpreter)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "a standby needs an image that runs on this machine's Python");
    return plan->bubblewrap || err_set(err, ERR_FAILED_PRECONDITION, "a standby needs a sandbox");
}

static bool launch_one(struct standbys *all, struct supply *supply, const struct warm_plan *plan,
                       struct err *err)
{
    struct arena arena = {0};
    struct replica_places places;
    struct slot *slot = all->find_places(all->context, &arena, &plan->gang, &places, err)
                            ? slot_new(&all->site, plan, places, !supply->is_built, err)
                            : NULL;
    arena_fini(&arena);
    if (!slot)
        return false;
    slot->next = supply->slots;
    supply->slots = slot;
    struct run_plan *run = &slot->facts.plan;
    run->standby.yields = supply->was_used;
    bool is_needed = true, ok = true;
    if (run->standby.only_builds) {
        supply->is_built = !run->environment || file_exists(run->environment);
        is_needed = !supply->is_built;
    } else {
        is_needed = check_possible(run, &supply->problem);
        supply->is_hopeless = !is_needed;
    }
    if (!is_needed || !(ok = slot_launch(&all->site, slot, err)))
        drop_slot(all, &supply->slots);
    return ok;
}

static size_t slot_count(const struct supply *supply)
{
    size_t count = 0;
    for (const struct slot *slot = supply->slots; slot; slot = slot->next)
        count++;
    return count;
}

/* The build comes first, and alone. */
static size_t slots_needed(const struct supply *supply)
{
    return !supply->is_built ? 1 : supply->is_hopeless ? 0 : supply->wanted;
}

/* Launches one at most, so that jobs are not kept waiting. Returns when it is next due. */
static double replenish(struct standbys *all, struct supply *supply, const struct warm_plan *plan)
{
    supply->wanted = json_array_size(plan->modules) ? plan->count : 0;
    while (slot_count(supply) > slots_needed(supply))
        drop_slot(all, &supply->slots);
    struct err failure;
    if (slot_count(supply) < slots_needed(supply) && clock_seconds() >= supply->next_launch &&
        !launch_one(all, supply, plan, &failure))
        note_failure(supply, &failure);
    return slot_count(supply) < slots_needed(supply) ? supply->next_launch : INFINITY;
}

static struct warm_status status_of(const struct supply *supply)
{
    struct warm_status status = {supply->is_built};
    for (const struct slot *slot = supply->slots; slot; slot = slot->next) {
        status.waiting += slot->is_waiting;
        status.starting += !slot->is_waiting && !slot->facts.plan.standby.only_builds;
    }
    snprintf(status.problem, sizeof status.problem, "%.*s", (int)sizeof status.problem - 1,
             supply->problem.message);
    return status;
}

static void sweep(struct standbys *all)
{
    if (clock_seconds() < all->sweep_due)
        return;
    size_t kept = 0;
    for (const struct supply *supply = all->supplies; supply; supply = supply->next)
        kept += slot_count(supply);
    all->sweep_due = slots_sweep(&all->site) > kept ? clock_seconds() + SWEEP_SECONDS : INFINITY;
}

double standbys_keep(struct standbys *all, const struct warm_plan *plans, size_t count,
                     struct warm_status *statuses)
{
    standbys_listen(all);
    double due = INFINITY;
    for (size_t i = 0; i < count; i++) {
        struct supply *supply = supply_for(all, &plans[i]);
        due = fmin(due, replenish(all, supply, &plans[i]));
        statuses[i] = status_of(supply);
    }
    drop_unnamed(all);
    sweep(all);
    return fmax(fmin(due, all->sweep_due) - clock_seconds(), 0);
}

/* How near a supply came to serving a replica. The log gives the reason of the nearest. */
enum nearness { UNRELATED, OTHER_SETTING, NONE_WAITING, OTHER_COMMAND, FITS };

static enum nearness find_slot(struct supply *supply, const struct run_plan *replica,
                               struct slot ***found, struct err *why)
{
    struct slot **at = &supply->slots;
    if (*at && !likeness_of_setting(&(*at)->facts, replica, why))
        return OTHER_SETTING;
    while (*at && !(*at)->is_waiting)
        at = &(*at)->next;
    *found = at;
    if (*at)
        return likeness_of_command(&(*at)->facts, replica, why) ? FITS : OTHER_COMMAND;
    const char *problem = supply->problem.message;
    err_format(why, ERR_UNAVAILABLE, "no standby is waiting%s%s", *problem ? ": " : " yet",
               problem);
    return NONE_WAITING;
}

static bool serves(const struct supply *supply, const struct gang_plan *gang)
{
    return supply->wanted && gang->pool &&
           strcmp(json_get_string(supply->identity, "pool"), gang->pool) == 0 &&
           strcmp(json_get_string(supply->identity, "project"), gang->project_id) == 0;
}

/* Uses the standby up, whatever comes of it. */
static bool take(struct standbys *all, struct supply *supply, struct slot **at,
                 const struct replica_places *places, struct run_plan *replica, struct err *why)
{
    supply->was_used = true;
    supply->retry_seconds = 0;
    supply->next_launch = clock_seconds() + REPLACEMENT_SECONDS;
    if (slot_is_stale(*at)) {
        while (supply->slots)
            drop_slot(all, &supply->slots);
        supply->is_built = false;
        return err_set(why, ERR_FAILED_PRECONDITION,
                       "the image's packages have changed since the standby imported them");
    }
    replica->start_note = NULL;
    bool ok = slot_hand_over(*at, places, replica, why);
    drop_slot(all, at);
    return ok;
}

bool standbys_offer(struct standbys *all, struct arena *arena, const struct gang_plan *gang,
                    const struct replica_places *places, struct run_plan *replica)
{
    enum nearness nearest = UNRELATED;
    for (struct supply *supply = all->supplies; supply; supply = supply->next) {
        struct slot **at = NULL;
        struct err why;
        enum nearness nearness =
            serves(supply, gang) ? find_slot(supply, replica, &at, &why) : UNRELATED;
        if (nearness == FITS && take(all, supply, at, places, replica, &why))
            return true;
        if (nearness != UNRELATED && nearness >= nearest) {
            nearest = nearness;
            replica->start_note = word_format(arena, COLD_START_FORMAT, why.message);
        }
    }
    return false;
}
