/* The scheduler's rules, one pass each. The site has 8 CPUs and 4 GPUs. */
#include <math.h>

#include "base/mem.h"
#include "platform/scheduler/fair_share.h"
#include "platform/scheduler/scheduler.h"
#include "support/test.h"

#define HOUR_US INT64_C(3600000000)
#define NOW_US (1000 * HOUR_US)
#define CPUS DIM_MILLICPUS
#define GPUS DIM_ACCELERATORS

struct rig {
    struct scene scene;
    struct tenant tenants[2], *ours, *theirs;
    struct reserve reserves[2];
    struct gang gangs[32];
};

static int set_up(void **state)
{
    struct rig *r = *state = NEW(struct rig);
    r->scene = (struct scene){NOW_US, HOUR_US, .tenants = r->tenants, r->reserves, r->gangs, 2};
    r->scene.site.limit = (struct amount){{[DIM_JOBS] = 100,
                                           [DIM_REPLICAS] = UNLIMITED,
                                           [CPUS] = 8,
                                           [DIM_SERVING_MILLICPUS] = 4,
                                           [GPUS] = 4}};
    r->tenants[0] = r->tenants[1] = (struct tenant){{amount_unlimited()}, .weight = 1};
    r->ours = &r->tenants[0];
    r->theirs = &r->tenants[1];
    return 0;
}

static int tear_down(void **state)
{
    scheduler_fini(*state);
    free(*state);
    return 0;
}

static struct gang *waiting(struct rig *r, struct tenant *tenant, int cpus)
{
    struct gang *g = &r->gangs[r->scene.gang_count++];
    *g = (struct gang){(int64_t)r->scene.gang_count,
                       {{[DIM_JOBS] = 1, [CPUS] = cpus}},
                       tenant,
                       .since_us = NOW_US,
                       .longest_us = NEVER};
    return g;
}

static struct gang *running(struct rig *r, struct tenant *tenant, int cpus)
{
    struct gang *g = waiting(r, tenant, cpus);
    g->is_active = true;
    g->since_us = NOW_US - 100 + g->id;
    return g;
}

static struct gang *spot(struct gang *g)
{
    g->is_spot = true;
    return g;
}

static struct gang *service(struct gang *g)
{
    g->is_service = true;
    g->need.of[DIM_JOBS] = 0;
    g->need.of[DIM_REPLICAS] = 1;
    return g;
}

static struct gang *with_gpus(int count, struct gang *g)
{
    g->need.of[GPUS] = count;
    return g;
}

static struct gang *in(struct reserve *reserve, struct gang *g)
{
    g->reserve = reserve;
    return g;
}

static struct gang *child_of(struct gang *parent, struct gang *g)
{
    g->parent = parent;
    g->depth = parent->depth + 1;
    return g;
}

static struct reserve *pool(struct rig *r, int reserved, int wanted, int maximum)
{
    struct reserve *p = &r->reserves[r->scene.reserve_count++];
    *p = (struct reserve){{{{[DIM_JOBS] = UNLIMITED, [CPUS] = maximum}}},
                          r->ours,
                          {{[CPUS] = wanted}},
                          {{[CPUS] = reserved}}};
    return p;
}

#define assert_ruled(g, what) assert_int_equal((g)->decision.ruling, RULED_##what)

static void of_two_gangs_that_fit_only_apart_one_starts_whole(void **state)
{
    struct rig *r = *state;
    struct gang *a = with_gpus(3, waiting(r, r->ours, 1)),
                *b = with_gpus(3, waiting(r, r->ours, 1));
    scheduler_pass(&r->scene);
    assert_ruled(a, START);
    assert_ruled(b, NO_ROOM);
    assert_int_equal(b->decision.dimension, GPUS);
    assert_int_equal(r->scene.site.claimed.of[CPUS], 1);
}

static void a_job_passes_by_ending_in_time_or_by_fitting_what_is_spare(void **state)
{
    struct rig *r = *state;
    running(r, r->ours, 4)->longest_us = 2 * HOUR_US;
    struct gang *large = waiting(r, r->ours, 7), *spare = waiting(r, r->ours, 1);
    struct gang *endless = waiting(r, r->ours, 1), *late = waiting(r, r->ours, 1);
    struct gang *brief = waiting(r, r->ours, 2);
    late->longest_us = 3 * HOUR_US;
    brief->longest_us = HOUR_US;
    scheduler_pass(&r->scene);
    assert_ruled(large, NO_ROOM);
    assert_ruled(spare, START);
    assert_ruled(endless, BEHIND);
    assert_ruled(late, BEHIND);
    assert_ruled(brief, START);
}

static void without_timeouts_the_spare_room_is_given_out_only_once(void **state)
{
    struct rig *r = *state;
    running(r, r->ours, 4);
    struct gang *large = waiting(r, r->ours, 7);
    running(r, r->ours, 1); /* it passed in an earlier pass */
    struct gang *small = waiting(r, r->ours, 1);
    scheduler_pass(&r->scene);
    assert_ruled(large, NO_ROOM);
    assert_ruled(small, BEHIND);
}

static void a_project_at_its_quota_holds_up_itself_alone(void **state)
{
    struct rig *r = *state;
    r->ours->tally.limit.of[CPUS] = 6;
    running(r, r->ours, 2);
    struct gang *large = waiting(r, r->ours, 6), *small = waiting(r, r->ours, 1);
    struct gang *other = waiting(r, r->theirs, 6);
    large->priority = small->priority = 1;
    scheduler_pass(&r->scene);
    assert_ruled(large, NO_ROOM);
    assert_int_equal(large->decision.scope, SCOPE_PROJECT);
    assert_ruled(small, BEHIND);
    assert_ruled(other, START);
}

static void what_cannot_fit_holds_up_nothing(void **state)
{
    struct rig *r = *state;
    r->ours->tally.limit.of[GPUS] = 1;
    struct reserve *p = pool(r, 2, 2, 3);
    struct gang *over_site = waiting(r, r->ours, 9), *over_pool = in(p, waiting(r, r->ours, 4));
    struct gang *over_quota = with_gpus(2, waiting(r, r->ours, 1));
    struct gang *shut_out = waiting(r, r->ours, 7), *held = waiting(r, r->ours, 6);
    struct gang *last = waiting(r, r->ours, 6);
    held->hold = "A budget is spent.";
    scheduler_pass(&r->scene);
    assert_ruled(over_site, TOO_LARGE);
    assert_ruled(over_pool, TOO_LARGE);
    assert_ruled(over_quota, TOO_LARGE);
    assert_ruled(shut_out, SHUT_OUT);
    assert_ruled(held, HELD);
    assert_ruled(last, START);
}

static void weights_divide_the_site(void **state)
{
    struct rig *r = *state;
    r->theirs->weight = 3;
    for (int i = 0; i < 20; i++)
        waiting(r, &r->tenants[i / 10], 1);
    scheduler_pass(&r->scene);
    assert_int_equal(r->ours->tally.used.of[CPUS], 2);
    assert_int_equal(r->theirs->tally.used.of[CPUS], 6);
}

static void priority_comes_before_past_use_and_that_before_age(void **state)
{
    struct rig *r = *state;
    r->ours->past_use = fair_share_accrued(1, HOUR_US);
    struct gang *old = waiting(r, r->ours, 8), *theirs = waiting(r, r->theirs, 8);
    struct gang *urgent = waiting(r, r->ours, 8);
    urgent->priority = 1;
    scheduler_pass(&r->scene);
    assert_ruled(urgent, START);
    assert_int_equal(theirs->place, 1);
    assert_int_equal(old->place, 2);
    assert_true(fabs(fair_share_decayed(0.5, 48 * HOUR_US) - 0.125) < 1e-12);
}

static void the_oldest_goes_first_but_only_the_oldest(void **state)
{
    struct rig *r = *state;
    struct gang *oldest = waiting(r, r->ours, 8), *old = waiting(r, r->ours, 8);
    struct gang *urgent = waiting(r, r->theirs, 8);
    oldest->since_us = old->since_us = NOW_US - 2 * HOUR_US;
    urgent->priority = 100;
    scheduler_pass(&r->scene);
    assert_ruled(oldest, START);
    assert_int_equal(urgent->place, 1);
}

static void a_turn_comes_once_in_a_period(void **state)
{
    struct rig *r = *state;
    r->scene.last_turn_us = NOW_US - HOUR_US / 2;
    waiting(r, r->ours, 8)->since_us = NOW_US - 2 * HOUR_US;
    struct gang *urgent = waiting(r, r->theirs, 8);
    urgent->priority = 1;
    scheduler_pass(&r->scene);
    assert_ruled(urgent, START);
}

static void a_pool_finds_its_room_on_a_full_site(void **state)
{
    struct rig *r = *state;
    r->scene.site.limit.of[DIM_JOBS] = 1;
    struct reserve *p = pool(r, 2, 2, 6);
    running(r, r->theirs, 6);
    struct gang *outsider = waiting(r, r->theirs, 1);
    struct gang *first = in(p, waiting(r, r->ours, 2)), *second = in(p, waiting(r, r->ours, 2));
    outsider->priority = 100;
    scheduler_pass(&r->scene);
    assert_ruled(outsider, NO_ROOM);
    assert_ruled(first, START);
    assert_ruled(second, NO_ROOM);
    assert_int_equal(second->decision.scope, SCOPE_SITE);
}

static void a_pool_grows_to_its_maximum(void **state)
{
    struct rig *r = *state;
    struct reserve *p = pool(r, 2, 2, 6);
    for (int i = 0; i < 4; i++)
        in(p, waiting(r, r->ours, 2));
    scheduler_pass(&r->scene);
    assert_int_equal(r->scene.site.claimed.of[CPUS], 6);
    assert_int_equal(r->gangs[3].decision.scope, SCOPE_POOL);
}

static void a_reservation_comes_before_jobs_and_ignores_spot_jobs(void **state)
{
    struct rig *r = *state;
    struct reserve *fits = pool(r, 0, 2, 2), *waits = pool(r, 0, 4, 4);
    running(r, r->theirs, 4);
    struct gang *borrower = spot(running(r, r->theirs, 4)), *job = waiting(r, r->theirs, 1);
    scheduler_pass(&r->scene);
    assert_ruled(fits, START);
    assert_ruled(waits, NO_ROOM);
    assert_ruled(job, BEHIND);
    assert_ruled(borrower, NOTHING);
}

static void spot_jobs_borrow_reserved_room_and_the_largest_is_not_starved(void **state)
{
    struct rig *r = *state;
    pool(r, 8, 8, 8);
    struct gang *first = spot(waiting(r, r->theirs, 4)), *large = spot(waiting(r, r->theirs, 8));
    struct gang *small = spot(waiting(r, r->theirs, 1));
    scheduler_pass(&r->scene);
    assert_ruled(first, START);
    assert_ruled(large, NO_ROOM);
    assert_ruled(small, BEHIND);
}

static void the_smallest_spot_job_that_is_enough_is_evicted(void **state)
{
    struct rig *r = *state;
    struct gang *enough = spot(running(r, r->theirs, 2)), *large = spot(running(r, r->theirs, 5));
    struct gang *small = spot(running(r, r->theirs, 1)), *job = waiting(r, r->ours, 2);
    scheduler_pass(&r->scene);
    assert_ruled(job, CLEARING);
    assert_ruled(enough, EVICT);
    assert_ruled(large, NOTHING);
    assert_ruled(small, NOTHING);
}

static void an_eviction_that_another_makes_needless_is_taken_back(void **state)
{
    struct rig *r = *state;
    struct gang *lowly = spot(running(r, r->theirs, 1)), *large = spot(running(r, r->theirs, 7));
    lowly->priority = -1;
    waiting(r, r->ours, 4);
    scheduler_pass(&r->scene);
    assert_ruled(large, EVICT);
    assert_ruled(lowly, NOTHING);
}

static void none_is_evicted_for_room_that_is_coming_or_for_a_job_that_must_wait(void **state)
{
    struct rig *r = *state;
    running(r, r->theirs, 2);
    spot(running(r, r->theirs, 3))->is_leaving = true;
    struct gang *stays = spot(running(r, r->theirs, 3));
    struct gang *job = waiting(r, r->ours, 3), *large = waiting(r, r->ours, 6);
    scheduler_pass(&r->scene);
    assert_ruled(job, CLEARING);
    assert_ruled(large, NO_ROOM);
    assert_ruled(stays, NOTHING);
}

static void a_job_takes_its_quota_back_from_its_own_projects_spot_jobs(void **state)
{
    struct rig *r = *state;
    r->ours->tally.limit.of[CPUS] = 2;
    struct gang *ours = spot(running(r, r->ours, 2)), *theirs = spot(running(r, r->theirs, 1));
    waiting(r, r->ours, 1);
    scheduler_pass(&r->scene);
    assert_ruled(ours, EVICT);
    assert_ruled(theirs, NOTHING);
}

static void one_child_is_lent_room_but_no_accelerator(void **state)
{
    struct rig *r = *state;
    struct gang *parent = with_gpus(4, running(r, r->ours, 8));
    struct gang *greedy = child_of(parent, with_gpus(1, waiting(r, r->ours, 1)));
    struct gang *first = child_of(parent, waiting(r, r->ours, 8));
    struct gang *second = child_of(parent, waiting(r, r->ours, 1));
    scheduler_pass(&r->scene);
    assert_ruled(greedy, NO_ROOM);
    assert_ruled(first, START);
    assert_ruled(second, NO_ROOM);
}

static void a_child_never_evicts_its_parent(void **state)
{
    struct rig *r = *state;
    struct gang *parent = spot(running(r, r->ours, 8));
    struct gang *child = child_of(parent, waiting(r, r->ours, 8));
    scheduler_pass(&r->scene);
    assert_ruled(child, START);
    assert_ruled(parent, NOTHING);
}

static void a_child_that_waits_for_its_spot_parent_keeps_no_other_from_the_pool(void **state)
{
    struct rig *r = *state;
    struct reserve *p = pool(r, 2, 2, 2);
    struct gang *parent = spot(running(r, r->ours, 8));
    child_of(parent, running(r, r->ours, 1));
    struct gang *child = child_of(parent, in(p, waiting(r, r->ours, 1)));
    struct gang *owner = in(p, waiting(r, r->ours, 1));
    scheduler_pass(&r->scene);
    assert_ruled(child, NO_ROOM);
    assert_ruled(owner, CLEARING);
    assert_ruled(parent, EVICT);
}

static void of_children_that_await_each_others_parents_the_youngest_fails(void **state)
{
    struct rig *r = *state;
    struct gang *children[2];
    for (int i = 0; i < 2; i++) {
        struct gang *parent = with_gpus(2, running(r, r->ours, 1));
        children[i] = child_of(parent, with_gpus(1, waiting(r, r->ours, 1)));
        children[i]->since_us = NOW_US - HOUR_US;
    }
    scheduler_pass(&r->scene);
    assert_ruled(children[0], NO_ROOM);
    assert_ruled(children[1], DEADLOCK);
}

static void a_child_that_awaits_an_ordinary_job_is_not_deadlocked(void **state)
{
    struct rig *r = *state;
    struct gang *parent = with_gpus(2, running(r, r->ours, 1));
    with_gpus(2, running(r, r->theirs, 1));
    struct gang *child = child_of(parent, with_gpus(1, waiting(r, r->ours, 1)));
    child->since_us = NOW_US - 100 * HOUR_US;
    scheduler_pass(&r->scene);
    assert_ruled(child, NO_ROOM);
}

static void replicas_and_jobs_share_only_accelerators(void **state)
{
    struct rig *r = *state;
    with_gpus(2, running(r, r->ours, 7));
    service(running(r, r->ours, 1));
    struct gang *wide = service(waiting(r, r->ours, 4)), *narrow = service(waiting(r, r->ours, 1));
    struct gang *on_gpus = with_gpus(3, service(waiting(r, r->ours, 1)));
    struct gang *rival = with_gpus(1, waiting(r, r->theirs, 0)), *job = waiting(r, r->ours, 1);
    scheduler_pass(&r->scene);
    assert_ruled(wide, NO_ROOM);
    assert_ruled(narrow, START);
    assert_ruled(on_gpus, NO_ROOM);
    assert_ruled(rival, BEHIND);
    assert_ruled(job, START);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(of_two_gangs_that_fit_only_apart_one_starts_whole),
        RIG_TEST(a_job_passes_by_ending_in_time_or_by_fitting_what_is_spare),
        RIG_TEST(without_timeouts_the_spare_room_is_given_out_only_once),
        RIG_TEST(a_project_at_its_quota_holds_up_itself_alone),
        RIG_TEST(what_cannot_fit_holds_up_nothing),
        RIG_TEST(weights_divide_the_site),
        RIG_TEST(priority_comes_before_past_use_and_that_before_age),
        RIG_TEST(the_oldest_goes_first_but_only_the_oldest),
        RIG_TEST(a_turn_comes_once_in_a_period),
        RIG_TEST(a_pool_finds_its_room_on_a_full_site),
        RIG_TEST(a_pool_grows_to_its_maximum),
        RIG_TEST(a_reservation_comes_before_jobs_and_ignores_spot_jobs),
        RIG_TEST(spot_jobs_borrow_reserved_room_and_the_largest_is_not_starved),
        RIG_TEST(the_smallest_spot_job_that_is_enough_is_evicted),
        RIG_TEST(an_eviction_that_another_makes_needless_is_taken_back),
        RIG_TEST(none_is_evicted_for_room_that_is_coming_or_for_a_job_that_must_wait),
        RIG_TEST(a_job_takes_its_quota_back_from_its_own_projects_spot_jobs),
        RIG_TEST(one_child_is_lent_room_but_no_accelerator),
        RIG_TEST(a_child_never_evicts_its_parent),
        RIG_TEST(a_child_that_waits_for_its_spot_parent_keeps_no_other_from_the_pool),
        RIG_TEST(of_children_that_await_each_others_parents_the_youngest_fails),
        RIG_TEST(a_child_that_awaits_an_ordinary_job_is_not_deadlocked),
        RIG_TEST(replicas_and_jobs_share_only_accelerators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
