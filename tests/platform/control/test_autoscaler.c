/* The autoscaler against a simulated model, whose requests arrive at random and whose replicas take
 * a while to start. */
#include <math.h>

#include "base/rng.h"
#include "platform/control/serving/autoscaler.h"
#include "support/test.h"

#define SEEDS 40
#define TICK_SECONDS 0.25
#define START_SECONDS 8.0
#define REQUESTS_A_SECOND 40.0 /* that keep one replica's CPUs wholly busy */
#define LONGEST_QUEUE 200.0

static const struct scaling_rules usual = {.min = 1,
                                           .max = 16,
                                           .cpu_target = 0.6,
                                           .queue_target = 8,
                                           .up_seconds = 5,
                                           .down_seconds = 120,
                                           .idle_seconds = 300};

struct world {
    struct scaling_rules rules;
    struct autoscaler scaler;
    struct rng rng;
    double cpu_share; /* of a request's time; the rest it waits for something */
    unsigned capacity;

    double now, last_request, queue;
    unsigned ready;
    double ready_time; /* of those that are starting */
    double window_start, cpu_seconds, request_seconds;
    unsigned ups, downs, most, remarks;
};

static struct world new_world(struct scaling_rules rules, uint64_t seed)
{
    struct world w = {rules, .rng = {rng_mix(seed)}, .cpu_share = 1, .capacity = 1000};
    w.now = w.window_start = 1000 * rng_uniform(&w.rng);
    w.ready = rules.min;
    autoscaler_init(&w.scaler, rules.min, w.now);
    return w;
}

static double poisson(struct rng *rng, double mean)
{
    unsigned count = 0;
    for (double sum = 0; (sum -= log(1 - rng_uniform(rng))) < mean;)
        count++;
    return count;
}

static void serve(struct world *w, double rate)
{
    w->queue = fmin(w->queue + poisson(&w->rng, rate * TICK_SECONDS), LONGEST_QUEUE);
    if (w->queue > 0)
        w->last_request = w->now;
    double served = fmin(w->queue, w->ready * REQUESTS_A_SECOND * TICK_SECONDS);
    w->queue -= served;
    w->cpu_seconds += w->cpu_share * served / REQUESTS_A_SECOND;
    w->request_seconds += served / REQUESTS_A_SECOND + w->queue * TICK_SECONDS;
}

static void decide(struct world *w)
{
    struct autoscaler *a = &w->scaler;
    unsigned before = a->wanted;
    bool is_busy = w->queue > 0 || w->ready < a->wanted,
         was_due = w->now >= autoscaler_due(a, &w->rules);
    bool has_reason = autoscaler_review(a, &w->rules, is_busy, w->last_request, w->now);
    if (w->now >= a->window_end) {
        double seconds = w->now - w->window_start;
        struct load load = {w->cpu_seconds / seconds, w->request_seconds / seconds, w->ready,
                            w->capacity - a->wanted};
        has_reason |= autoscaler_close_window(a, &w->rules, &load, w->now);
        w->window_start = w->now;
        w->cpu_seconds = w->request_seconds = 0;
    }
    require(a->wanted >= w->rules.min && a->wanted <= MIN(w->rules.max, w->capacity));
    require(a->wanted > 0 || w->queue == 0);
    require(a->wanted == before || (has_reason && (was_due || before == 0)));
    require(autoscaler_due(a, &w->rules) > w->now);
    w->ups += a->wanted > before;
    w->downs += a->wanted < before;
    w->remarks += has_reason && a->wanted == before;
    w->most = MAX(w->most, a->wanted);
    if (a->wanted > before)
        w->ready_time = w->now + START_SECONDS;
}

/* `replicas` is how many the load would keep wholly busy. */
static void run(struct world *w, double replicas, double seconds)
{
    for (long tick = 0; tick < lround(seconds / TICK_SECONDS); tick++) {
        w->now += TICK_SECONDS;
        if (w->now >= w->ready_time || w->ready > w->scaler.wanted)
            w->ready = w->scaler.wanted;
        serve(w, replicas * REQUESTS_A_SECOND);
        decide(w);
    }
}

static void any_steady_load_settles_and_does_not_flap(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world w = new_world(usual, seed);
        double busy = 0.1 + 7 * rng_uniform(&w.rng);
        run(&w, busy, 600);
        w.ups = w.downs = 0;
        run(&w, busy, 3600);
        require(w.ups + w.downs <= 2);
        double need = busy / usual.cpu_target;
        require(w.scaler.wanted >= need / 1.1 && w.scaler.wanted <= ceil(1.45 * need) + 1);
    }
}

static void it_is_quick_up_and_slow_down(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world w = new_world(usual, seed);
        run(&w, 0.2, 60);
        assert_int_equal(w.scaler.wanted, 1);
        run(&w, 5, 45);
        require(w.ready >= 7);
        run(&w, 0.2, 60);
        assert_int_equal(w.downs, 0);
        run(&w, 0.2, 200);
        assert_int_equal(w.scaler.wanted, 1);
        require(strstr(w.scaler.reason, "the load has been low"));
    }
}

static void a_queue_adds_replicas_though_their_cpus_are_idle(void **state)
{
    struct world w = new_world(usual, 1);
    w.cpu_share = 0.01;
    run(&w, 3, 30);
    require(w.ready >= 3);
    require(strstr(w.scaler.reason, "requests under way or waiting"));
}

static void bursts_that_keep_coming_keep_their_replicas(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world w = new_world(usual, seed);
        double lull_seconds = 20 + 200 * rng_uniform(&w.rng);
        for (int burst = 0; burst < 30; burst++) {
            if (burst == 10)
                w.ups = w.downs = 0;
            run(&w, 2, 30);
            run(&w, 0.1, lull_seconds);
        }
        require(w.ups + w.downs <= 3);
    }
}

static void it_sleeps_when_idle_and_wakes_for_a_request(void **state)
{
    struct scaling_rules rules = usual;
    rules.min = 0;
    struct world w = new_world(rules, 2);
    run(&w, 0, 100);
    require(w.most == 0 && isinf(autoscaler_due(&w.scaler, &rules)));
    w.queue = 1;
    run(&w, 0, TICK_SECONDS);
    assert_int_equal(w.scaler.wanted, 1);
    run(&w, 0, START_SECONDS + rules.idle_seconds - 1);
    assert_int_equal(w.scaler.wanted, 1);
    run(&w, 0, 2);
    assert_int_equal(w.scaler.wanted, 0);
}

static void a_replica_that_loads_is_not_idle_and_one_that_woke_stays_up(void **state)
{
    struct scaling_rules rules = usual;
    rules.min = 0;
    rules.max = 1;
    rules.idle_seconds = 1;
    rules.awake_seconds = 500;
    struct autoscaler a;
    autoscaler_init(&a, 0, 0);
    require(autoscaler_review(&a, &rules, true, 10, 10) && a.wanted == 1);
    require(!autoscaler_review(&a, &rules, false, 10, 509));
    require(!autoscaler_review(&a, &rules, true, 10, 600));
    require(autoscaler_due(&a, &rules) == 601);
    require(autoscaler_review(&a, &rules, false, 10, 601) && a.wanted == 0);
}

static void a_want_of_room_is_told_once(void **state)
{
    struct world w = new_world(usual, 3);
    w.capacity = 3;
    run(&w, 10, 600);
    require(w.scaler.wanted == 3 && w.remarks == 1 && strstr(w.scaler.reason, "no room"));
    w.capacity = 100;
    run(&w, 10, 60);
    assert_int_equal(w.scaler.wanted, usual.max);
}

static void new_limits_hold_at_once_and_equal_ones_need_no_timer(void **state)
{
    struct world w = new_world(usual, 4);
    run(&w, 5, 60);
    w.rules.min = w.rules.max = 2;
    require(autoscaler_review(&w.scaler, &w.rules, true, w.now, w.now) && w.scaler.wanted == 2);
    require(isinf(autoscaler_due(&w.scaler, &w.rules)));
}

/* `decide` holds the invariants. */
static void random_rules_and_loads_keep_the_invariants(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct rng rng = {seed};
        struct scaling_rules rules = {.min = (unsigned)rng_below(&rng, 3),
                                      .cpu_target = 0.1 + 0.9 * rng_uniform(&rng),
                                      .queue_target = (double)(1 + rng_below(&rng, 20)),
                                      .up_seconds = (double)(1 + rng_below(&rng, 10)),
                                      .down_seconds = (double)(1 + rng_below(&rng, 200)),
                                      .idle_seconds = (double)(1 + rng_below(&rng, 100))};
        rules.max = rules.min + 1 + (unsigned)rng_below(&rng, 8);
        struct world w = new_world(rules, seed);
        for (int spell = 0; spell < 30; spell++)
            run(&w, rng_below(&rng, 3) ? 6 * rng_uniform(&rng) : 0, 150 * rng_uniform(&rng));
        run(&w, 0, 4000);
        assert_int_equal(w.scaler.wanted, rules.min);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_steady_load_settles_and_does_not_flap),
        cmocka_unit_test(it_is_quick_up_and_slow_down),
        cmocka_unit_test(a_queue_adds_replicas_though_their_cpus_are_idle),
        cmocka_unit_test(bursts_that_keep_coming_keep_their_replicas),
        cmocka_unit_test(it_sleeps_when_idle_and_wakes_for_a_request),
        cmocka_unit_test(a_replica_that_loads_is_not_idle_and_one_that_woke_stays_up),
        cmocka_unit_test(a_want_of_room_is_told_once),
        cmocka_unit_test(new_limits_hold_at_once_and_equal_ones_need_no_timer),
        cmocka_unit_test(random_rules_and_loads_keep_the_invariants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
