#include "tune/stopping.h"

#include "support/floats.h"

enum { STEPS = 40, PEERS = 6 };

#define CURVE(...)                                                                                 \
    ((struct tune_curve){(struct tune_report[]){__VA_ARGS__},                                      \
                         COUNT_OF(((struct tune_report[]){__VA_ARGS__}))})

static void test_the_median_is_of_running_means_up_to_the_same_position(void **state)
{
    const struct tune_curve finished[] = {
        CURVE({1, 1}, {2, 3}, {3, 100}),
        CURVE({1, 4}, {2, 6}, {3, 100}),
        CURVE({1, 9}, {2, NAN}, {3, 100}),
        CURVE({3, 100}),
    };
    require(tune_stop_by_median(CURVE({1, 0}, {2, 4.9}), finished, 4));
    require(!tune_stop_by_median(CURVE({1, 0}, {2, 5}), finished, 4));
    require(!tune_stop_by_median(CURVE({1, 5}, {2, 0}), finished, 4)); /* its best counts */
    require(!tune_stop_by_median(CURVE({1, 4}, {3, INFINITY}), finished, 4));
    require(!tune_stop_by_median(CURVE({2, 0}), finished + 1, 3)); /* too few had reported */
    require(!tune_stop_by_median(CURVE({0.5, 0}), finished, 4));
    require(!tune_stop_by_median(CURVE({2, NAN}), finished, 4));
    require(!tune_stop_by_median((struct tune_curve){0}, finished, 4));
}

/* An accuracy that rises towards `top`, and is half-way there after about `pace` steps. */
static struct tune_curve learn(struct tune_report *reports, double top, double pace,
                               struct rng *rng)
{
    for (int i = 0; i < STEPS; i++) {
        double step = i + 1;
        reports[i] = (struct tune_report){step, top * step / (step + pace) +
                                                    0.01 * (2 * rng_uniform(rng) - 1)};
    }
    return (struct tune_curve){reports, STEPS};
}

static size_t steps_run(struct tune_curve whole, const struct tune_curve *finished,
                        bool (*stops)(struct tune_curve, const struct tune_curve *, size_t))
{
    struct tune_curve part = {whole.reports, 1};
    while (part.count < whole.count && !stops(part, finished, PEERS))
        part.count++;
    return part.count;
}

static void test_a_decay_curve_stops_the_hopeless_and_spares_a_slow_winner(void **state)
{
    size_t spared = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        struct rng rng = {seed};
        struct tune_report reports[PEERS + 1][STEPS];
        struct tune_curve finished[PEERS];
        for (size_t i = 0; i < PEERS; i++)
            finished[i] = learn(reports[i], 0.7 + 0.02 * (double)i, 0.5 + rng_uniform(&rng), &rng);

        struct tune_curve poor = learn(reports[PEERS], 0.55, 1, &rng);
        require(steps_run(poor, finished, tune_stop_by_decay) <= STEPS / 4);
        require(!tune_stop_by_decay((struct tune_curve){poor.reports, 20}, finished, 2));

        struct tune_curve slow = learn(reports[PEERS], 0.99, 5, &rng);
        spared += steps_run(slow, finished, tune_stop_by_decay) == STEPS;
        require(steps_run(slow, finished, tune_stop_by_median) < STEPS);
    }
    require(spared >= 48);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_median_is_of_running_means_up_to_the_same_position),
        cmocka_unit_test(test_a_decay_curve_stops_the_hopeless_and_spares_a_slow_winner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
