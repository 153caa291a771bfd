/* The model's arithmetic, against finite differences and its own definitions. */
#include "support/floats.h"
#include "tune/climb.h"
#include "tune/fit.h"
#include "tune/promise.h"
#include "tune/warp.h"

enum { SIZE = 3, COUNT = 30, SETTINGS = FIT_LENGTHS + SIZE };

static const struct tune_parameter parameters[SIZE] = {{.high = 1}, {.high = 1}, {.high = 1}};
static const struct tune_space space = {parameters, SIZE};

struct model {
    struct lapack lapack;
    struct gp gp;
    double gaps[COUNT];
    struct fit fit;
};

/* Of a function that ignores its last parameter. */
static void model_init(struct model *m, uint64_t seed, double noise)
{
    struct err err;
    struct rng rng = {seed};
    assert_ok(lapack_load(&m->lapack, &err));
    gp_init(&m->gp, &m->lapack, SIZE, COUNT + 2);
    for (; m->gp.count < COUNT; m->gp.count++) {
        double *x = m->gp.places + m->gp.count * SIZE;
        for (size_t d = 0; d < SIZE; d++)
            x[d] = rng_uniform(&rng);
        m->gaps[m->gp.count] = sin(5 * x[0]) + x[1] * x[1] + noise * (2 * rng_uniform(&rng) - 1);
    }
    warp_gaps(m->gaps, COUNT);
    m->fit = (struct fit){&m->gp, &space, m->gaps};
    fit_gp(&m->fit, COUNT);
}

static void check_gradient(double (*height)(void *, const double *, double *), void *context,
                           double *x, size_t size)
{
    double gradient[SETTINGS], unused[SETTINGS], step = 1e-5;
    height(context, x, gradient);
    for (size_t i = 0; i < size; i++) {
        double middle = x[i];
        x[i] = middle + step;
        double above = height(context, x, unused);
        x[i] = middle - step;
        double below = height(context, x, unused);
        x[i] = middle;
        assert_near(gradient[i], (above - below) / (2 * step), 1e-4 * (1 + fabs(gradient[i])));
    }
}

static void test_the_gradient_of_the_fit(void **state)
{
    struct model m;
    struct rng rng = {1};
    model_init(&m, 1, 0.2);
    for (int round = 0; round < 10; round++) {
        double settings[SETTINGS];
        for (size_t i = 0; i < SETTINGS; i++)
            settings[i] = 1 - 4 * rng_uniform(&rng);
        check_gradient(fit_height, &m.fit, settings, SETTINGS);
    }
    gp_fini(&m.gp);
}

static double promise_height(void *promise, const double *place, double *gradient)
{
    return promise_rate_slopes(promise, place, gradient);
}

static void test_the_promise_has_a_slope_even_where_there_is_no_hope(void **state)
{
    struct model m, other;
    struct rng rng = {2};
    model_init(&m, 2, 0.2);
    model_init(&other, 3, 0.2);
    for (int round = 0; round < 60; round++) {
        struct promise promise = {&m.gp, round / 4.0 - 2, round % 2 ? &other.gp : NULL, 0.5};
        double place[] = {rng_uniform(&rng), rng_uniform(&rng), rng_uniform(&rng)};
        double rating, gradient[SIZE];
        promise_rate(&promise, place, 1, &rating);
        assert_near(promise_height(&promise, place, gradient), rating, 1e-9 * (1 + fabs(rating)));
        check_gradient(promise_height, &promise, place, SIZE);
    }
    gp_fini(&m.gp);
    gp_fini(&other.gp);
}

static void test_the_promise_is_the_log_of_the_expected_improvement(void **state)
{
    struct model m;
    struct belief belief;
    const double place[] = {0.3, 0.9, 0.5};
    model_init(&m, 4, 0.2);
    gp_predict(&m.gp, place, 1, &belief);
    double spread = sqrt(belief.variance);
    for (int deviations = -3; deviations < 20; deviations++) {
        double sum = 0, rating;
        for (int i = 0; i < 12000; i++) {
            double gain = (i + 0.5) / 1000, z = deviations + gain;
            sum += spread * gain * exp(-z * z / 2) / sqrt(2 * M_PI) / 1000;
        }
        promise_rate(&(struct promise){&m.gp, belief.mean + deviations * spread}, place, 1,
                     &rating);
        assert_near(rating, log(sum), 1e-4);
    }
    gp_fini(&m.gp);
}

static void test_it_learns_which_parameters_matter_and_how_noisy_results_are(void **state)
{
    struct model exact, noisy;
    model_init(&exact, 5, 0);
    model_init(&noisy, 5, 0.5);
    const double *weights = exact.gp.kernel.weights;
    require(weights[0] > 2 * weights[1] && weights[1] > 10 * weights[2]);
    require(exact.gp.kernel.noise < 1e-3 && noisy.gp.kernel.noise > 3e-2);
    gp_fini(&exact.gp);
    gp_fini(&noisy.gp);
}

static void test_pretending_removes_the_doubt_and_keeps_the_means(void **state)
{
    struct model m;
    const double places[] = {0.3, 0.9, 0.5, 0.35, 0.8, 0.5, 0.9, 0.1, 0.1};
    struct belief before[3], after[3];
    model_init(&m, 6, 0.3);
    gp_predict(&m.gp, places, 3, before);
    assert_near(gp_pretend(&m.gp, places), before[0].mean, 1e-12);
    gp_predict(&m.gp, places, 3, after);
    for (size_t i = 0; i < 3; i++)
        assert_near(after[i].mean, before[i].mean, 1e-12);
    require(after[0].variance < 1e-4 * before[0].variance);
    require(after[1].variance < 0.7 * before[1].variance);
    require(after[2].variance > 0.9 * before[2].variance);
    gp_fini(&m.gp);
}

static double banana(void *context, const double *x, double *gradient)
{
    double bend = x[1] - x[0] * x[0];
    gradient[0] = 400 * x[0] * bend + 2 * (1 - x[0]);
    gradient[1] = -200 * bend;
    return -100 * bend * bend - (1 - x[0]) * (1 - x[0]);
}

static void test_a_climb_follows_a_curved_ridge_and_stops_at_the_wall(void **state)
{
    const double low[] = {-2, -2};
    double high[] = {2, 2}, x[] = {-1.2, 1};
    struct climb problem = {2, low, high, banana, NULL, 0.1, 1e-14, 300};
    assert_near(climb(&problem, x), 0, 1e-10);
    high[0] = x[0] = 0.5;
    climb(&problem, x);
    assert_near(x[0], 0.5, 0);
    assert_near(x[1], 0.25, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_gradient_of_the_fit),
        cmocka_unit_test(test_the_promise_has_a_slope_even_where_there_is_no_hope),
        cmocka_unit_test(test_the_promise_is_the_log_of_the_expected_improvement),
        cmocka_unit_test(test_it_learns_which_parameters_matter_and_how_noisy_results_are),
        cmocka_unit_test(test_pretending_removes_the_doubt_and_keeps_the_means),
        cmocka_unit_test(test_a_climb_follows_a_curved_ridge_and_stops_at_the_wall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
