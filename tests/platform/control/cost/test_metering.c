/* The meter and budgets over a real database, at times that the test chooses. */
#include <stdio.h>

#include "base/mem.h"
#include "base/money.h"
#include "base/rng.h"
#include "platform/control/cost/alerts.h"
#include "platform/control/cost/books.h"
#include "platform/control/cost/bursar.h"
#include "platform/control/cost/holds.h"
#include "platform/control/cost/idle.h"
#include "platform/control/cost/metering.h"
#include "platform/control/cost/usage.h"
#include "platform/control/reservations.h"
#include "platform/db/resources.h"
#include "platform/site/yaml.h"
#include "support/scratch.h"
#include "support/test.h"

#define APRIL (INT64_C(22370) * DAY_US) /* 2031-04-01, a Tuesday */
#define HOURS(count) (APRIL + (count)*HOUR_US)
#define UNITS(count) ((count)*MONEY_UNIT)
#define POOL "projects/1/locations/here/persistentResources/shared"

static const struct workload_kind job_kind = {"customJob"};
static const struct workload_kind *const kinds[] = {&job_kind, NULL};

/* One transaction lasts for the whole test. The site has 8 CPUs. */
struct rig {
    struct yard yard;
    struct txn *t;
    struct project project;
    json_t *jobs, *prices;
    int job_count;
};

struct job {
    struct workload w;
    struct replica replica;
};

static json_t *parse(const char *yaml)
{
    struct err err;
    json_t *json;
    assert_ok(json = yaml_parse(slice_of(yaml), YAML_TYPED, &err));
    return json;
}

static bool set_prices(struct rig *r, const char *yaml, struct err *err)
{
    prices_fini(&r->yard.prices);
    json_decref(r->prices);
    r->prices = parse(yaml);
    return prices_read(&r->yard.prices, r->prices, &r->yard.policy, err) &&
           books_open(r->t, &r->yard.prices, err);
}

static int set_up(void **state)
{
    struct rig *r = *state = NEW(struct rig);
    struct err err;
    r->yard.kinds = kinds;
    r->jobs = parse("{overcommit: 1}");
    assert_ok(policy_read(&r->yard.policy, r->jobs, (struct capacity){8, 64 * GIB}, &err));
    assert_ok(folder_create(scratch_path("home").text, &err));
    assert_ok(r->yard.site.db = db_open(scratch_path("home/db").text, &err));
    r->t = db_begin_write(r->yard.site.db);
    assert_ok(project_ensure(r->t, SLICE("demo"), &r->project, &err));
    assert_ok(set_prices(r, "{currency: EUR, cpu: 1, spot: 0.5}", &err));
    return 0;
}

static int tear_down(void **state)
{
    struct rig *r = *state;
    struct err err;
    assert_ok(db_end(r->t, true, &err));
    db_close(r->yard.site.db);
    prices_fini(&r->yard.prices);
    json_decref(r->prices);
    json_decref(r->jobs);
    free(r);
    scratch_remove("home");
    return 0;
}

static void store(struct rig *r, const char *name, const char *yaml)
{
    struct err err;
    json_t *resource = parse(yaml);
    json_object_set_new(resource, "name", json_string(name));
    assert_ok(resource_insert(r->t, resource, &err));
    json_decref(resource);
}

static void follow(struct rig *r, struct job *job)
{
    metering_follow(r->t, &r->yard, &(struct attempt){job->w.id, .replicas = &job->replica, 1});
}

/* `job` is zeros, but for its pool and whether it is spot. */
static void start(struct rig *r, struct job *job, int cpus, const char *team, int64_t time_us)
{
    struct workload *w = &job->w;
    struct err err;
    w->kind = &job_kind;
    w->project = r->project;
    snprintf(w->owner, sizeof w->owner, "projects/1/locations/here/customJobs/%d", ++r->job_count);
    store(r, w->owner, path_format("{labels: {team: %s}}", team).text);
    struct roster roster = {&(struct replica_plan){"only", .cpus = cpus, .memory_bytes = GIB}, 1};
    assert_ok(workload_enqueue(&r->yard, r->t, &roster, w, &err));
    w->phase = WORKLOAD_ACTIVE;
    workload_save(r->t, w);
    metering_begin(r->t, &r->yard, w, &roster, time_us);
    job->replica.status = (struct replica_status){REPLICA_RUNNING, .start_time_us = time_us};
    follow(r, job);
}

static void end(struct rig *r, struct job *job, enum replica_end how, int64_t time_us)
{
    job->replica.status.phase = REPLICA_ENDED;
    job->replica.status.end = how;
    job->replica.status.end_time_us = time_us;
    follow(r, job);
}

static int64_t cost_in(struct rig *r, const char *period, const char *kind, int64_t now)
{
    struct err err;
    json_t *projects = json_pack("[I]", r->project.number), *report;
    struct usage_query query = {projects, .by = "day", .most_rows = 100, .kind = kind};
    assert_ok(days_parse(period, now, &query.days, &err));
    assert_ok(report = usage_report(r->t, &query, now, &err));
    assert_ok(db_check(r->t, &err));
    int64_t cost = (int64_t)json_get_count(json_object_get(report, "total"), "costMicros");
    json_decref(report);
    json_decref(projects);
    return cost;
}

static void test_usage_is_split_at_midnight_and_counted_once(void **state)
{
    struct rig *r = *state;
    struct job job = {0};
    start(r, &job, 2, "a", HOURS(-3));
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(cost_in(r, "2031-03", NULL, HOURS(30)), UNITS(6));
        assert_int_equal(cost_in(r, "2031-04-01", NULL, HOURS(30)), UNITS(48));
        assert_int_equal(cost_in(r, "2031-04", NULL, HOURS(30)), UNITS(60));
        end(r, &job, END_EXITED, HOURS(30));
    }
    end(r, &job, END_EXITED, HOURS(30));
    resource_delete(r->t, job.w.owner);
    assert_int_equal(cost_in(r, "total", NULL, HOURS(99)), UNITS(66));
}

static void test_settling_at_any_times_changes_nothing(void **state)
{
    struct rig *r = *state;
    struct err err;
    assert_ok(set_prices(r, "{currency: EUR, cpu: 0.031611}", &err));
    struct job job = {0};
    start(r, &job, 3, "a", APRIL + 7);
    struct rng rng = {1};
    for (int64_t now = APRIL; now < HOURS(120); now += (int64_t)(rng_next(&rng) % HOUR_US))
        metering_settle(r->t, &r->yard, now);
    end(r, &job, END_EXITED, HOURS(70) + 7); /* which is seen late */
    assert_int_equal(cost_in(r, "total", NULL, HOURS(200)), 70 * 3 * 31611);
    assert_int_equal(cost_in(r, "2031-04-04", NULL, HOURS(200)), 0);
}

static void test_a_lost_replica_pays_until_it_was_last_seen(void **state)
{
    struct rig *r = *state;
    struct job job = {0};
    start(r, &job, 1, "a", APRIL);
    metering_settle(r->t, &r->yard, HOURS(5));
    end(r, &job, END_LOST, APRIL);
    assert_int_equal(cost_in(r, "total", NULL, HOURS(50)), UNITS(5));
}

static void test_a_new_price_or_currency_holds_from_then_on(void **state)
{
    struct rig *r = *state;
    struct job job = {0};
    struct err err;
    start(r, &job, 1, "a", APRIL);
    assert_ok(set_prices(r, "{currency: EUR, cpu: 10}", &err));
    metering_settle(r->t, &r->yard, HOURS(2));
    assert_int_equal(cost_in(r, "total", NULL, HOURS(3)), UNITS(12));
    assert_fails(set_prices(r, "{currency: CHF}", &err), ERR_INVALID_ARGUMENT, "{EUR: RATE}");
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(set_prices(r, "{currency: CHF, exchange: {EUR: 0.5}}", &err));
        assert_int_equal(cost_in(r, "total", NULL, HOURS(3)), UNITS(6));
    }
}

static void test_a_pool_pays_for_what_no_job_does(void **state)
{
    struct rig *r = *state;
    struct amount room =
        policy_amount(&r->yard.policy, (struct machine_size){4000, 15 * GIB}, "", 0);
    store(r, POOL,
          "{resourcePools: [{machineSpec: {machineType: n1-standard-2}, replicaCount: '2'}]}");
    reservation_set(r->t, &r->yard.policy, POOL, r->project.number, room, amount_unlimited());
    reservation_grant(r->t, &r->yard.policy, POOL, room);
    idle_level(r->t, &r->yard, APRIL);
    struct job inside = {.w.pool = POOL}, grown = inside, spot = {.w.is_spot = true};
    start(r, &inside, 3, "a", HOURS(1));
    assert_int_equal(cost_in(r, "total", "pool", HOURS(2)), UNITS(4 + 1));
    start(r, &grown, 3, "a", HOURS(2));
    end(r, &inside, END_EXITED, HOURS(3));
    end(r, &grown, END_EXITED, HOURS(3));
    assert_int_equal(cost_in(r, "total", "pool", HOURS(3)), UNITS(5));
    start(r, &spot, 7, "a", HOURS(3));
    end(r, &spot, END_EXITED, HOURS(5));
    reservation_remove(r->t, POOL);
    idle_level(r->t, &r->yard, HOURS(6));
    assert_int_equal(cost_in(r, "total", "pool", HOURS(99)), UNITS(5 + 2 + 4));
    assert_int_equal(cost_in(r, "total", "job", HOURS(99)), UNITS(6 + 3 + 7));
}

static void set_budget(struct rig *r, struct budget *b, const char *yaml, int64_t now)
{
    struct err err;
    json_t *settings = parse(yaml);
    assert_ok(budget_change(b, settings, &err) && budget_store(r->t, b, now, &err));
    json_decref(settings);
}

/* Returns when the next review is due. */
static int64_t review(struct rig *r, struct budget *b, int64_t now, size_t new_alerts)
{
    struct review outcome = {INT64_MAX};
    require(budget_load(r->t, b->id, b));
    bursar_review(r->t, &r->yard, b, now, &outcome);
    json_t *texts = alerts_take_unlogged(r->t);
    assert_int_equal(json_array_size(texts), new_alerts);
    json_decref(texts);
    return outcome.next_us;
}

static bool is_held(struct rig *r, const struct job *job)
{
    struct holds *holds = holds_load(r->t);
    bool has_reason = holds_reason(holds, r->t, r->project.number, job->w.id) != NULL;
    holds_free(holds);
    return has_reason;
}

static bool is_evicted(struct rig *r, const struct job *job)
{
    struct workload w;
    require(workload_find(r->t, kinds, job->w.id, &w));
    return *w.eviction;
}

static void test_a_hard_budget_acts_on_the_dot_and_lets_go_when_the_period_turns(void **state)
{
    struct rig *r = *state;
    struct job job = {0}, other = {0};
    struct budget b;
    struct err err;
    start(r, &job, 2, "a", HOURS(-1));
    start(r, &other, 4, "b", HOURS(-1));
    metering_settle(r->t, &r->yard, HOURS(1));
    assert_ok(budget_init(&b, &r->project, "cap", &err));
    set_budget(r, &b, "{amountMicros: 20000000, period: week, label: team=a, hard: true}",
               HOURS(1));
    assert_int_equal(review(r, &b, HOURS(1), 0), HOURS(4));
    assert_int_equal(review(r, &b, HOURS(4), 1), HOURS(8));
    metering_settle(r->t, &r->yard, HOURS(6));
    assert_int_equal(review(r, &b, HOURS(8), 1), HOURS(9));
    review(r, &b, HOURS(9) - 1, 0);
    assert_false(is_held(r, &job) || is_evicted(r, &job));
    int64_t monday = review(r, &b, HOURS(9), 1);
    assert_true(is_held(r, &job) && is_evicted(r, &job));
    assert_false(is_held(r, &other) || is_evicted(r, &other));
    assert_int_equal(monday, HOURS(6 * 24));

    end(r, &job, END_STOPPED, HOURS(10));
    review(r, &b, monday - 1, 0);
    assert_true(is_held(r, &job));
    review(r, &b, monday, 0);
    assert_false(is_held(r, &job));
    struct job next = {0};
    start(r, &next, 2, "a", monday);
    review(r, &b, monday + 5 * HOUR_US, 1);
    set_budget(r, &b, "{amountMicros: 18000000}", monday + 5 * HOUR_US);
    review(r, &b, monday + 5 * HOUR_US, 1);
}

static void test_a_budget_counts_exactly_what_it_covers_as_that_changes(void **state)
{
    struct rig *r = *state;
    struct job first = {0}, second = {0};
    struct budget b;
    struct err err;
    start(r, &first, 1, "a", HOURS(-2));
    start(r, &second, 4, "ab", HOURS(-2));
    end(r, &first, END_EXITED, HOURS(1));
    end(r, &second, END_EXITED, HOURS(1));
    assert_ok(budget_init(&b, &r->project, "cap", &err));
    const struct {
        const char *change;
        int64_t spent;
    } steps[] = {{"{amountMicros: 1}", 5}, {"{label: team=a}", 1}, {"{period: total}", 3},
                 {"{amountMicros: 2}", 3}, {"{label: eam=a}", 0},  {"{label: team=}", 0},
                 {"{label: team=ab}", 12}, {"{label: ''}", 15},    {"{user: nobody}", 0}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        set_budget(r, &b, steps[i].change, HOURS(2));
        assert_int_equal(budget_spending(r->t, &b, HOURS(2)).spent, UNITS(steps[i].spent));
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_usage_is_split_at_midnight_and_counted_once),
        TEST(test_settling_at_any_times_changes_nothing),
        TEST(test_a_lost_replica_pays_until_it_was_last_seen),
        TEST(test_a_new_price_or_currency_holds_from_then_on),
        TEST(test_a_pool_pays_for_what_no_job_does),
        TEST(test_a_hard_budget_acts_on_the_dot_and_lets_go_when_the_period_turns),
        TEST(test_a_budget_counts_exactly_what_it_covers_as_that_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
