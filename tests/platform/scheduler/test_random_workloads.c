/* Seeded random work on a fake clock, checked by books that are kept apart from the scheduler's.
 *
 * A mixed batch arrives at first, and then small urgent jobs, faster than they can run. To show
 * that each check can fail, the same runs are made with a scheduler that has been misled. */
#include "base/mem.h"
#include "base/rng.h"
#include "platform/scheduler/fair_share.h"
#include "platform/scheduler/scheduler.h"
#include "support/test.h"

#define MINUTE_US INT64_C(60000000)
#define PROJECTS 3
#define POOLS 2
#define BATCH 40 /* jobs, one a minute */
#define LONGEST_RUN 12
#define PATIENCE 10
#define GRACE 1
/* Each of the batch may wait for a turn, and then for its pool, its project and the site. */
#define MINUTES (BATCH * (PATIENCE + 3 * LONGEST_RUN))
#define BACKLOG 6
#define MOST_JOBS 64

enum lie { NO_LIE, MORE_CAPACITY, NO_QUOTAS, NO_RESERVATIONS, NO_TURNS, LIE_COUNT };

enum breach { OVER_CAPACITY = 1, OVER_QUOTA = 2, RESERVATION_BROKEN = 4, STARVED = 8 };

struct job {
    struct gang gang; /* without its pointers */
    int project, pool /* or -1 */;
    int64_t parent, ends_us;
    int minutes;
    bool is_of_batch, was_lent_room;
};

struct world {
    struct rng rng;
    enum lie lie;
    int64_t now_us, last_turn_us, last_id;
    struct amount site, quotas[PROJECTS];
    double weights[PROJECTS], past_use[PROJECTS];
    struct reserve pools[POOLS]; /* the project of each is its index */
    struct job jobs[MOST_JOBS];
    size_t count;
    unsigned breaches;
    int evictions, loans, passings;
};

static int64_t between(struct world *w, int64_t least, int64_t most)
{
    return least + (int64_t)rng_below(&w->rng, (uint64_t)(most - least + 1));
}

static struct amount amount(int64_t jobs, int64_t cpus, int64_t memory, int64_t gpus)
{
    return (struct amount){{jobs, 0, cpus, memory, [DIM_ACCELERATORS] = gpus}};
}

static void make_site(struct world *w)
{
    w->site = amount(between(w, 6, 20), 16, 32, 4);
    for (int i = 0; i < PROJECTS; i++) {
        w->weights[i] = (double)between(w, 1, 4);
        w->quotas[i] = amount(between(w, 3, 12), between(w, 8, 20), UNLIMITED, between(w, 2, 4));
    }
    for (int i = 0; i < POOLS; i++)
        w->pools[i] = (struct reserve){{amount(UNLIMITED, between(w, 4, 8), 16, 2)},
                                       .wanted = amount(0, between(w, 1, 3), 4, i)};
}

static struct job *add_job(struct world *w, struct amount need)
{
    struct job *job = &w->jobs[w->count++];
    *job = (struct job){{++w->last_id, need, .since_us = w->now_us},
                        .project = (int)between(w, 0, PROJECTS - 1),
                        .pool = -1,
                        .minutes = (int)between(w, 1, LONGEST_RUN)};
    job->gang.longest_us = between(w, 0, 1) ? NEVER : between(w, job->minutes, 30) * MINUTE_US;
    return job;
}

static void add_batch_job(struct world *w)
{
    int64_t cpus = between(w, 1, 10), memory = between(w, 1, 16), gpus = between(w, -3, 3);
    struct job *job = add_job(w, amount(1, cpus, memory, MAX(gpus, 0)));
    const struct job *parent = &w->jobs[between(w, 0, (int64_t)w->count - 1)];
    job->is_of_batch = true;
    job->gang.priority = (int)between(w, -1, 1);
    job->gang.is_spot = between(w, 0, 3) == 0;
    if (parent->gang.is_active && between(w, 0, 1)) {
        job->parent = parent->gang.id;
        job->project = parent->project;
    }
    if (job->project < POOLS && between(w, 0, 2) == 0) {
        job->pool = job->project;
        job->gang.need = amount(1, between(w, 1, 4), between(w, 1, 6), between(w, 0, 1));
    }
}

static void top_up(struct world *w)
{
    size_t waiting = 0;
    for (size_t i = 0; i < w->count; i++)
        waiting += !w->jobs[i].is_of_batch && !w->jobs[i].gang.is_active;
    for (; waiting < BACKLOG && w->count < MOST_JOBS; waiting++)
        add_job(w, amount(1, between(w, 1, 3), 2, 0))->gang.priority = 5;
}

static void start(struct world *w, struct job *job, const struct gang *g)
{
    job->gang.is_active = true;
    job->gang.since_us = w->now_us;
    job->ends_us = w->now_us + job->minutes * MINUTE_US;
    job->was_lent_room = g->is_lent_room;
    w->loans += g->is_lent_room;
    if (g->has_turn)
        w->last_turn_us = w->now_us;
}

static bool descends_from_spot(const struct gang *g)
{
    while (g && !g->is_spot)
        g = g->parent;
    return g != NULL;
}

/* The first of a pool's jobs in the queue has a right to the reserved room that is idle. */
static void check_pool_is_served(struct world *w, const struct scene *scene, int pool)
{
    struct amount idle = w->pools[pool].reserved;
    for (size_t i = 0; i < scene->holder_count; i++)
        if (scene->holders[i]->reserve == &scene->reserves[pool] && !scene->holders[i]->is_spot)
            amount_add(&idle, &scene->holders[i]->need, -1);
    idle.of[DIM_JOBS] = 1;
    for (size_t i = 0; i < scene->queue_count; i++) {
        const struct gang *g = scene->queue[i];
        if (g->reserve != &scene->reserves[pool] || g->is_spot)
            continue;
        if (descends_from_spot(g) && amount_fits(&g->need, idle))
            continue; /* it may have to wait for that spot job, but the next must not */
        if (g->decision.ruling != RULED_START && g->decision.ruling != RULED_CLEARING &&
            g->decision.dimension != DIM_JOBS && amount_fits(&g->need, idle))
            w->breaches |= RESERVATION_BROKEN;
        return;
    }
}

static void carry_out(struct world *w, const struct scene *scene)
{
    bool has_waited = false;
    for (size_t i = 0; i < scene->queue_count; i++) {
        const struct gang *g = scene->queue[i];
        has_waited |= g->decision.ruling == RULED_NO_ROOM && g->decision.scope == SCOPE_SITE;
        w->passings += has_waited && g->decision.ruling == RULED_START && !g->is_spot;
    }
    for (size_t i = 0; i < w->count; i++) {
        struct job *job = &w->jobs[i];
        enum ruling ruling = scene->gangs[i].decision.ruling;
        if (ruling == RULED_START)
            start(w, job, &scene->gangs[i]);
        if (ruling == RULED_EVICT) {
            require(job->gang.is_spot);
            job->gang.is_leaving = true;
            job->ends_us = w->now_us + GRACE * MINUTE_US;
            w->evictions++;
        }
        if (ruling == RULED_TOO_LARGE || ruling == RULED_SHUT_OUT || ruling == RULED_DEADLOCK)
            job->minutes = 0; /* it is withdrawn */
    }
    for (int i = 0; i < POOLS; i++) {
        check_pool_is_served(w, scene, i);
        if (scene->reserves[i].decision.ruling == RULED_START || w->lie == NO_RESERVATIONS)
            w->pools[i].reserved = w->pools[i].wanted;
    }
}

static void schedule(struct world *w)
{
    struct tenant tenants[PROJECTS];
    struct reserve reserves[POOLS];
    struct gang gangs[MOST_JOBS];
    struct scene scene = {w->now_us,       w->lie == NO_TURNS ? NEVER : PATIENCE * MINUTE_US,
                          w->last_turn_us, {w->site},
                          tenants,         reserves,
                          gangs,           PROJECTS,
                          POOLS,           w->count};
    scene.site.limit.of[DIM_ACCELERATORS] += w->lie == MORE_CAPACITY ? 2 : 0;
    for (int i = 0; i < PROJECTS; i++)
        tenants[i] = (struct tenant){{w->lie == NO_QUOTAS ? amount_unlimited() : w->quotas[i]},
                                     w->weights[i],
                                     w->past_use[i]};
    for (int i = 0; i < POOLS; i++) {
        reserves[i] = w->lie == NO_RESERVATIONS ? (struct reserve){w->pools[i].tally} : w->pools[i];
        reserves[i].tenant = &tenants[i];
    }
    for (size_t i = 0; i < w->count; i++) {
        gangs[i] = w->jobs[i].gang;
        gangs[i].tenant = &tenants[w->jobs[i].project];
        gangs[i].reserve = w->jobs[i].pool < 0 ? NULL : &reserves[w->jobs[i].pool];
        for (size_t j = 0; j < i; j++)
            if (gangs[j].id == w->jobs[i].parent && gangs[j].is_active)
                gangs[i].parent = &gangs[j];
    }
    scheduler_pass(&scene);
    carry_out(w, &scene);
    scheduler_fini(&scene);
}

static void check_limits(struct world *w)
{
    struct amount site = {0}, projects[PROJECTS] = {0}, pools[POOLS] = {0};
    for (const struct job *job = w->jobs; job < w->jobs + w->count; job++) {
        struct amount held = job->gang.need;
        if (!job->gang.is_active)
            continue;
        if (job->was_lent_room)
            held = amount(0, 0, 0, held.of[DIM_ACCELERATORS]);
        amount_add(&projects[job->project], &held, 1);
        if (job->pool >= 0 && !job->gang.is_spot) {
            amount_add(&pools[job->pool], &held, 1);
            held.of[DIM_JOBS] = 0;
        }
        amount_add(&site, &held, 1);
    }
    w->breaches |= amount_fits(&site, w->site) ? 0 : OVER_CAPACITY;
    for (int i = 0; i < PROJECTS; i++)
        w->breaches |= amount_fits(&projects[i], w->quotas[i]) ? 0 : OVER_QUOTA;
    for (int i = 0; i < POOLS; i++)
        w->breaches |= amount_fits(&pools[i], w->pools[i].tally.limit) ? 0 : OVER_CAPACITY;
}

/* Returns whether any job of the batch that has a right to run is left. */
static bool tick(struct world *w)
{
    size_t kept = 0;
    bool is_any_left = false;
    w->now_us += MINUTE_US;
    for (int i = 0; i < PROJECTS; i++)
        w->past_use[i] = fair_share_decayed(w->past_use[i], MINUTE_US);
    for (struct job *job = w->jobs; job < w->jobs + w->count; job++) {
        struct gang *g = &job->gang;
        if (g->is_active && job->ends_us <= w->now_us) {
            w->past_use[job->project] +=
                fair_share_accrued(fair_share_of(&g->need, &w->site), w->now_us - g->since_us);
            job->minutes = g->is_leaving ? job->minutes : 0;
            g->is_active = g->is_leaving = false;
            g->since_us = w->now_us;
        }
        is_any_left |= job->minutes && job->is_of_batch && !g->is_spot;
        if (job->minutes)
            w->jobs[kept++] = *job;
    }
    w->count = kept;
    return is_any_left;
}

static struct world *run(uint64_t seed, enum lie lie)
{
    struct world *w = NEW(struct world);
    *w = (struct world){rng_stream(seed, RNG_SAMPLE, 0), lie};
    make_site(w);
    bool is_any_left = true;
    for (int minute = 0; minute < BATCH || (is_any_left && minute < BATCH + MINUTES); minute++) {
        if (minute < BATCH)
            add_batch_job(w);
        else
            top_up(w);
        schedule(w);
        check_limits(w);
        is_any_left = tick(w);
    }
    w->breaches |= is_any_left ? STARVED : 0;
    return w;
}

static void no_limit_is_passed_no_reservation_broken_and_no_job_starved(void **state)
{
    const char *given = getenv("SEEDS");
    int evictions = 0, loans = 0, passings = 0, seeds = given ? (int)strtol(given, NULL, 10) : 100;
    for (int seed = 0; seed < seeds; seed++) {
        struct world *w = run((uint64_t)seed, NO_LIE);
        if (w->breaches)
            fail_with("the seed %d has the breaches %u", seed, w->breaches);
        evictions += w->evictions;
        loans += w->loans;
        passings += w->passings;
        free(w);
    }
    assert_true(evictions > seeds && loans > seeds / 2 && passings > seeds);
}

static void each_check_catches_a_scheduler_that_is_misled(void **state)
{
    static const unsigned expected[LIE_COUNT] = {[MORE_CAPACITY] = OVER_CAPACITY,
                                                 [NO_QUOTAS] = OVER_QUOTA,
                                                 [NO_RESERVATIONS] = RESERVATION_BROKEN,
                                                 [NO_TURNS] = STARVED};
    for (enum lie lie = MORE_CAPACITY; lie < LIE_COUNT; lie++) {
        unsigned seen = 0;
        for (uint64_t seed = 0; seed < 20 && !(seen & expected[lie]); seed++) {
            struct world *w = run(seed, lie);
            seen |= w->breaches;
            free(w);
        }
        if (!(seen & expected[lie]))
            fail_with("the lie %d went unnoticed", lie);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_limit_is_passed_no_reservation_broken_and_no_job_starved),
        cmocka_unit_test(each_check_catches_a_scheduler_that_is_misled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
