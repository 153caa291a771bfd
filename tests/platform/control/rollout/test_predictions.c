/* The checks on spread and accuracy, on simulated models. Each model sees an instance's true signal
 * through noise of its own, as two trainings do. It prints the rates in docs/rollouts.md, and its
 * argument is the number of runs. */
#include "platform/control/rollout/accuracy.h"
#include "platform/control/rollout/plan.h"
#include "platform/control/rollout/spread.h"
#include "support/draws.h"
#include "support/test.h"

enum shape { SCORES, RARE_SCORES, LABELS, RARE_LABELS, VALUES, NAMED_OUTPUTS, SHAPES };
static const char *const shape_names[] = {"scores", "scores of a rare class",
                                          "labels", "labels of a rare class",
                                          "values", "named outputs"};

struct simulated_model {
    const char *name;
    double gain, shift, noise;
};

static const struct simulated_model trained = {"retrained", 1, 0, 0.3};

static json_t *predict(enum shape shape, const struct simulated_model *m, double signal,
                       struct rng *rng)
{
    double x = m->gain * signal + m->shift + m->noise * draw_normal(rng);
    double score = 1 / (1 + exp(shape == RARE_SCORES ? 5 - 2 * x : -2 * x));
    if (shape == SCORES || shape == RARE_SCORES)
        return json_pack("{s[ss] s[ff]}", "classes", "no", "yes", "scores", 1 - score, score);
    if (shape == LABELS)
        return json_string(x < -0.5 ? "low" : x < 0.5 ? "middle" : "high");
    if (shape == RARE_LABELS)
        return json_integer(x > 1.7);
    if (shape == VALUES)
        return json_pack("{sf}", "value", 2e5 + 5e4 * x);
    return json_pack("{sf s[ff] ss}", "price", 1e6 * signal, "odds", score, x, "by", m->name);
}

static struct standards usual_standards(void)
{
    struct err err;
    struct rollout_plan plan;
    assert_ok(rollout_plan_read(NULL, &plan, &err));
    return plan.standards;
}

/* Looks after every pair, and goes on after GOOD as a rollout does. */
static enum standing watch_spread(enum shape shape, const struct simulated_model *new,
                                  uint64_t seed)
{
    static const struct simulated_model old = {"old", 1, 0, 0.3};
    struct standards standards = usual_standards();
    struct rng rng = rng_stream(seed, RNG_SAMPLE, shape);
    struct spread *spread = spread_new();
    enum standing standing = STANDING_UNKNOWN;
    while (standing != STANDING_WORSE && spread_count(spread) < SPREAD_MAX_PAIRS) {
        double signal = draw_normal(&rng);
        json_t *a = predict(shape, &old, signal, &rng), *b = predict(shape, new, signal, &rng);
        spread_add(spread, a, b);
        json_decref(a);
        json_decref(b);
        standing = spread_judge(spread, &standards, false).standing;
    }
    spread_free(spread);
    return standing;
}

static int count_spread(enum shape shape, const struct simulated_model *new, enum standing wanted,
                        int runs)
{
    int count = 0;
    for (int seed = 0; seed < runs; seed++)
        count += watch_spread(shape, new, (uint64_t)seed) == wanted;
    print_message("spread of %-24s %-10s %s in %3d of %d\n", shape_names[shape], new->name,
                  wanted == STANDING_GOOD ? "passed" : "failed", count, runs);
    return count;
}

static void test_the_spread_tells_a_retrained_model_from_a_changed_one(void **state)
{
    int runs = *(int *)*state;
    static const struct simulated_model constant = {"constant"}, shifted = {"shifted", 1, 1, 0.3};
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        assert_int_equal(count_spread(shape, &trained, STANDING_GOOD, runs), runs);
        assert_int_equal(count_spread(shape, &constant, STANDING_WORSE, runs), runs);
        assert_int_equal(count_spread(shape, &shifted, STANDING_WORSE, runs), runs);
    }
}

static struct finding spread_of(const char *old_format, const char *new_format, int count,
                                bool is_complete)
{
    struct spread *spread = spread_new();
    for (int i = 0; i < count; i++) {
        json_t *a = json_pack(old_format, "a", 0.5 + i), *b = json_pack(new_format, "b", 0.5 + i);
        spread_add(spread, a, b);
        json_decref(a);
        json_decref(b);
    }
    struct standards standards = usual_standards();
    struct finding finding = spread_judge(spread, &standards, is_complete);
    spread_free(spread);
    return finding;
}

static void test_a_lost_output_fails_and_a_few_instances_say_so(void **state)
{
    struct finding finding = spread_of("{sf}", "{sf}", 40, false);
    require(finding.standing == STANDING_WORSE && strstr(finding.text, "gives no \"a\""));
    assert_int_equal(spread_of("{sf}", "{sf}", 3, false).standing, STANDING_UNKNOWN);
    assert_int_equal(spread_of("{sf}", "{sf}", 3, true).standing, STANDING_UNCHECKED);
}

static int count_inaccurate(enum shape shape, const struct simulated_model *new, size_t rows,
                            int runs)
{
    static const struct simulated_model truth = {"truth", 1, 0, 0.3};
    struct standards standards = usual_standards();
    int count = 0;
    for (uint64_t seed = 0; seed < (uint64_t)runs; seed++) {
        struct rng rng = rng_stream(seed, RNG_SAMPLE, rows);
        json_t *labels = json_array(), *a = json_array(), *b = json_array();
        for (size_t i = 0; i < rows; i++) {
            double signal = draw_normal(&rng);
            json_array_append_new(labels, predict(shape, &truth, signal, &rng));
            json_array_append_new(a, predict(shape, &trained, signal, &rng));
            json_array_append_new(b, predict(shape, new, signal, &rng));
        }
        enum standing standing = accuracy_judge(labels, a, b, &standards).standing;
        require(standing == STANDING_GOOD || standing == STANDING_WORSE);
        count += standing == STANDING_WORSE;
        json_decref(labels);
        json_decref(a);
        json_decref(b);
    }
    print_message("accuracy of %-8s %-10s on %4zu rows failed in %3d of %d\n", shape_names[shape],
                  new->name, rows, count, runs);
    return count;
}

static void test_accuracy_tells_a_retrained_model_from_a_noisier_one(void **state)
{
    int runs = *(int *)*state, slips = DIV_CEIL(runs, 50);
    static const struct simulated_model noisier = {"noisier", 1, 0, 0.6};
    static const enum shape shapes[] = {LABELS, VALUES};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        assert_in_range(count_inaccurate(shapes[i], &trained, 50, runs), 0, slips);
        assert_in_range(count_inaccurate(shapes[i], &trained, 1000, runs), 0, slips);
        assert_in_range(count_inaccurate(shapes[i], &noisier, 1000, runs), runs - slips, runs);
    }
}

static struct finding accuracy_of(const char *label, const char *old, const char *new)
{
    const char *texts[] = {label, old, new};
    json_t *arrays[3];
    for (size_t i = 0; i < 3; i++) {
        arrays[i] = json_array();
        for (int row = 0; row < 40; row++)
            json_array_append_new(arrays[i], json_loads(texts[i], JSON_DECODE_ANY, NULL));
    }
    struct standards standards = usual_standards();
    struct finding finding = accuracy_judge(arrays[0], arrays[1], arrays[2], &standards);
    for (size_t i = 0; i < 3; i++)
        json_decref(arrays[i]);
    return finding;
}

static void test_a_class_is_the_same_however_it_is_written(void **state)
{
    static const char *const ones[] = {"1.0",
                                       "\"1\"",
                                       "true",
                                       "\"True\"",
                                       "[1]",
                                       "[0.2, 0.8]",
                                       "{\"label\": 1}",
                                       "{\"classes\": [\"0\", \"1\"], \"scores\": [0.1, 0.9]}"};
    for (size_t i = 0; i < COUNT_OF(ones); i++) {
        assert_int_equal(accuracy_of("\"1\"", "1", ones[i]).standing, STANDING_GOOD);
        assert_int_equal(accuracy_of("1", ones[i], "0").standing, STANDING_WORSE);
    }
    assert_int_equal(accuracy_of("\"cat\"", "\"yes\"", "\"no\"").standing, STANDING_UNKNOWN);
    assert_int_equal(accuracy_of("1", "null", "1").standing, STANDING_UNKNOWN);
    assert_int_equal(accuracy_of("1.5", "1.4", "\"oops\"").standing, STANDING_WORSE);
    assert_int_equal(accuracy_of("1.5", "1.4", "1e308").standing, STANDING_WORSE);
}

int main(int argc, char **argv)
{
    int runs = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 10;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_the_spread_tells_a_retrained_model_from_a_changed_one,
                                  &runs),
        cmocka_unit_test(test_a_lost_output_fails_and_a_few_instances_say_so),
        cmocka_unit_test_prestate(test_accuracy_tells_a_retrained_model_from_a_noisier_one, &runs),
        cmocka_unit_test(test_a_class_is_the_same_however_it_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
