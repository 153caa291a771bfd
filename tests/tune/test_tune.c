#include "tune/tune.h"

#include "support/floats.h"

enum { MAX_TRIALS = 1300, MAX_SIZE = 4 };

/* A study that is run to its end. */
struct course {
    struct tune_study study;
    struct tune_trial trials[MAX_TRIALS];
    double points[MAX_TRIALS * MAX_SIZE], metrics[MAX_TRIALS][2];
};

typedef void objective(const double *point, double *metrics);

static struct course *course_new(const struct tune_parameter *parameters, size_t count,
                                 enum tune_algorithm algorithm, uint64_t seed)
{
    struct err err;
    struct course *c = NEW(struct course);
    c->study = (struct tune_study){{parameters, count}, algorithm, 1, false, seed, c->trials};
    assert_ok(tune_study_check(&c->study, &err));
    return c;
}

/* Adds pending trials, each of which must lie in the space and be new. Returns how many. */
static size_t suggest(struct course *c, size_t wanted)
{
    struct err err;
    size_t count, size = c->study.space.count;
    assert_ok(
        tune_suggest(&c->study, wanted, c->points + c->study.trial_count * size, &count, &err));
    for (size_t i = 0; i < count; i++) {
        size_t n = c->study.trial_count++;
        const double *point = c->points + n * size;
        for (size_t d = 0; d < size; d++) {
            const struct tune_parameter *p = &c->study.space.parameters[d];
            require(tune_parameter_is_active(p, point) ? tune_parameter_holds(p, point[d])
                                                       : isnan(point[d]));
        }
        for (const struct tune_trial *t = c->trials; t < c->trials + n; t++)
            require((c->study.is_noisy && t->outcome == TUNE_MEASURED) ||
                    memcmp((const char *)t->point, (const char *)point, size * sizeof *point) != 0);
        c->trials[n] = (struct tune_trial){point, TUNE_PENDING, c->metrics[n]};
    }
    return count;
}

/* Returns the best trial. */
static const struct tune_trial *run(struct course *c, objective *f, size_t trials, size_t parallel)
{
    while (c->study.trial_count < trials) {
        size_t first = c->study.trial_count;
        if (!suggest(c, MIN(parallel, trials - first)))
            break;
        for (size_t i = first; i < c->study.trial_count; i++) {
            f(c->trials[i].point, c->metrics[i]);
            c->trials[i].outcome = TUNE_MEASURED;
        }
    }
    for (size_t i = 0; i < c->study.trial_count; i++)
        if (tune_trial_is_optimal(&c->study, i))
            return &c->trials[i];
    return NULL;
}

static const struct tune_parameter square[] = {{"x", .high = 1}, {"y", .high = 1}};

static void bowl(const double *point, double *metrics)
{
    metrics[0] = -pow(point[0] - 0.2, 2) - pow(point[1] - 0.7, 2);
}

static void tiny_bowl(const double *point, double *metrics)
{
    bowl(point, metrics);
    metrics[0] *= 1e-200;
}

static void diverging(const double *point, double *metrics)
{
    bowl(point, metrics);
    metrics[0] = point[0] > 0.6 ? -1.7e308 * point[0] : metrics[0];
}

static void breaking(const double *point, double *metrics)
{
    bowl(point, metrics);
    metrics[0] = point[0] > 0.5 ? NAN : point[1] < 0.3 ? INFINITY : metrics[0];
}

static void test_the_bandit_finds_the_top_whatever_the_scale_or_the_failures(void **state)
{
    objective *const all[] = {bowl, tiny_bowl, diverging, breaking};
    for (size_t i = 0; i < 3 * COUNT_OF(all); i++) {
        struct course *c = course_new(square, 2, TUNE_BANDIT, i);
        const struct tune_trial *best = run(c, all[i / 3], 36, 1 + i % 3);
        assert_near(best->point[0], 0.2, 0.02);
        assert_near(best->point[1], 0.7, 0.02);
        free(c);
    }
}

static void cliff(const double *point, double *metrics)
{
    metrics[0] = point[0] > 0.7 ? NAN : -pow(point[0] - 0.75, 2) - pow(point[1] - 0.2, 2);
}

static void test_it_learns_where_trials_are_infeasible(void **state)
{
    struct course *c = course_new(square, 2, TUNE_BANDIT, 1);
    assert_near(run(c, cliff, 40, 1)->point[0], 0.69, 0.01);
    size_t far_over = 0;
    for (size_t i = 20; i < 40; i++)
        far_over += c->trials[i].point[0] > 0.85;
    require(far_over <= 4);
    free(c);
}

static void never(const double *point, double *metrics)
{
    metrics[0] = NAN;
}

static void flat(const double *point, double *metrics)
{
    metrics[0] = 3;
}

static void test_it_goes_on_with_nothing_to_learn_from(void **state)
{
    struct course *c = course_new(square, 2, TUNE_BANDIT, 1);
    assert_null(run(c, never, 15, 2));
    assert_non_null(run(c, flat, 30, 2));
    assert_int_equal(c->study.trial_count, 30);
    free(c);
}

static void test_pending_trials_push_the_next_away(void **state)
{
    struct course *c = course_new(square, 2, TUNE_BANDIT, 2);
    run(c, bowl, 7, 1);
    suggest(c, 2);
    suggest(c, 1);
    suggest(c, 1);
    for (size_t i = 8; i < 11; i++) {
        for (size_t j = 7; j < i; j++) {
            const double *a = c->trials[i].point, *b = c->trials[j].point;
            require(hypot(a[0] - b[0], a[1] - b[1]) > 0.02);
        }
    }
    free(c);
}

/* 3 optimisers: the second has 3 momenta, and with the last of those 4 depths. All have 2 sizes. */
static const struct tune_parameter tree[] = {
    {"optimiser", TUNE_CATEGORICAL, .value_count = 3},
    {"momentum", TUNE_DISCRETE, .values = (const double[]){0, 0.5, 0.9}, .value_count = 3,
     .parent_values = (const double[]){1}, .parent_value_count = 1},
    {"depth", TUNE_INTEGER, .low = -1, .high = 2, .parent = 1,
     .parent_values = (const double[]){0.9}, .parent_value_count = 1},
    {"size", TUNE_INTEGER, TUNE_LOG, .low = 1, .high = 2},
};

static void sum_of_present(const double *point, double *metrics)
{
    metrics[0] = point[0] + fmax(point[1], 0) + fmax(point[2], 0) + point[3];
}

static void test_a_small_space_is_used_up_exactly(void **state)
{
    for (size_t i = 0; i < 12; i++) {
        struct course *c = course_new(tree, 4, (enum tune_algorithm)(i % 3), i);
        assert_near(run(c, sum_of_present, 100, 1 + i)->metrics[0], 5.9, 1e-12);
        assert_int_equal(c->study.trial_count, 16);
        free(c);
    }
}

static void test_only_a_noisy_study_repeats_a_point(void **state)
{
    struct course *c = course_new(tree, 4, TUNE_BANDIT, 0);
    c->study.is_noisy = true;
    run(c, sum_of_present, 30, 2);
    assert_int_equal(c->study.trial_count, 30);
    free(c);
}

static void shaky_bowl(const double *point, double *metrics)
{
    struct rng rng = {(uint64_t)(point[0] * 1e15 + point[1] * 1e9)};
    bowl(point, metrics);
    metrics[0] += 0.05 * (2 * rng_uniform(&rng) - 1);
}

static void test_noise_does_not_lead_it_astray(void **state)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct course *c = course_new(square, 2, TUNE_BANDIT, seed);
        c->study.is_noisy = seed % 2;
        run(c, shaky_bowl, 45, 1);
        size_t near = 0; /* by chance, one in eight would be */
        for (size_t i = 25; i < 45; i++)
            near += hypot(c->trials[i].point[0] - 0.2, c->trials[i].point[1] - 0.7) < 0.2;
        require(near >= 12);
        free(c);
    }
}

static const struct tune_parameter network[] = {
    {"optimiser", TUNE_CATEGORICAL, .value_count = 3, .has_default = true, .default_value = 0},
    {"momentum", .high = 1, .parent_values = (const double[]){2}, .parent_value_count = 1},
    {"rate", TUNE_DOUBLE, TUNE_LOG, 1e-6, 1, .has_default = true, .default_value = 0.01},
    {"width", TUNE_INTEGER, TUNE_LOG, 1, 4096},
};

static void network_score(const double *point, double *metrics)
{
    metrics[0] = -pow(log10(point[2]) + 4, 2) - pow(log10(point[3]) - 2, 2) -
                 (point[0] == 2 ? 2 * pow(point[1] - 0.8, 2) : 1);
}

static void test_every_kind_of_parameter_is_searched_from_its_default(void **state)
{
    for (uint64_t seed = 0; seed < 3; seed++) {
        struct course *c = course_new(network, 4, TUNE_BANDIT, seed);
        require(run(c, network_score, 45, 1)->metrics[0] > -0.01);
        require(c->points[0] == 0 && c->points[2] == 0.01 && c->points[3] == 64);
        free(c);
    }
}

static void test_a_pinned_parameter_stays_while_the_others_are_searched(void **state)
{
    struct tune_parameter all[] = {square[0], square[1]};
    struct course *c = course_new(all, 2, TUNE_BANDIT, 5);
    run(c, bowl, 20, 1);
    all[0].is_pinned = true;
    all[0].pinned_value = 0.3;
    suggest(c, 2);
    require(c->trials[20].point[0] == 0.3 && c->trials[21].point[0] == 0.3);
    assert_near(c->trials[20].point[1], 0.7, 0.1);

    all[1].is_pinned = true;
    assert_int_equal(suggest(c, 2), 1);
    free(c);
}

static void test_the_seed_decides_the_points(void **state)
{
    double last[3];
    for (size_t i = 0; i < 3; i++) {
        struct course *c = course_new(square, 2, TUNE_BANDIT, i / 2);
        run(c, bowl, 10, 1);
        last[i] = c->trials[9].point[0];
        free(c);
    }
    require(last[0] == last[1] && last[1] != last[2]);
}

static void trade_off(const double *point, double *metrics)
{
    double waste = pow(point[1] - 0.3, 2);
    metrics[0] = -pow(point[0], 2) - waste;
    metrics[1] = 1000 * (-pow(1 - point[0], 2) - waste);
}

static void test_two_metrics_spread_along_their_front(void **state)
{
    struct course *c = course_new(square, 2, TUNE_BANDIT, 3);
    c->study.metric_count = 2;
    run(c, trade_off, 50, 1);
    size_t on_front[3] = {0};
    for (size_t i = 0; i < 50; i++)
        if (tune_trial_is_optimal(&c->study, i) && fabs(c->trials[i].point[1] - 0.3) < 0.05)
            on_front[(size_t)(c->trials[i].point[0] * 2.999)]++;
    require(on_front[0] >= 3 && on_front[1] >= 3 && on_front[2] >= 3);
    free(c);
}

static void test_a_study_larger_than_the_model_still_improves(void **state)
{
    struct course *c = course_new(square, 2, TUNE_RANDOM, 4);
    double before = run(c, bowl, 1200, 600)->metrics[0];
    c->study.algorithm = TUNE_BANDIT;
    require(run(c, bowl, 1203, 3)->metrics[0] > before / 10);
    free(c);
}

static void test_a_grid_refuses_a_range_of_doubles(void **state)
{
    struct err err;
    assert_fails(tune_study_check(&(struct tune_study){{square, 2}, TUNE_GRID, 1}, &err),
                 ERR_INVALID_ARGUMENT, "\"x\": a grid search");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_bandit_finds_the_top_whatever_the_scale_or_the_failures),
        cmocka_unit_test(test_it_learns_where_trials_are_infeasible),
        cmocka_unit_test(test_it_goes_on_with_nothing_to_learn_from),
        cmocka_unit_test(test_pending_trials_push_the_next_away),
        cmocka_unit_test(test_a_small_space_is_used_up_exactly),
        cmocka_unit_test(test_only_a_noisy_study_repeats_a_point),
        cmocka_unit_test(test_noise_does_not_lead_it_astray),
        cmocka_unit_test(test_every_kind_of_parameter_is_searched_from_its_default),
        cmocka_unit_test(test_a_pinned_parameter_stays_while_the_others_are_searched),
        cmocka_unit_test(test_the_seed_decides_the_points),
        cmocka_unit_test(test_two_metrics_spread_along_their_front),
        cmocka_unit_test(test_a_study_larger_than_the_model_still_improves),
        cmocka_unit_test(test_a_grid_refuses_a_range_of_doubles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
