/* Defaults, schedules, and the record of a run's progress. */
#include "engine/train/recipe.h"

#include <math.h>

#include "engine/train/course.h"
#include "support/test.h"

static void assert_near(double actual, double expected)
{
    if (!(fabs(actual - expected) <= 1e-12))
        fail_with("%.15g is not %.15g", actual, expected);
}

static void schedules_have_their_shapes(void **state)
{
    static const struct {
        enum schedule schedule;
        double factors[5]; /* at the start, and after each quarter */
    } cases[] = {
        {SCHEDULE_CONSTANT, {1, 1, 1, 1, 1}},
        {SCHEDULE_LINEAR, {1, 0.75, 0.5, 0.25, 0}},
        {SCHEDULE_COSINE, {1, 0.5 + M_SQRT2 / 4, 0.5, 0.5 - M_SQRT2 / 4, 0}},
        {SCHEDULE_PLATEAU, {1, 1, 1, 0.625, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct recipe recipe = {.schedule = cases[i].schedule, .learning_rate = 0.5};
        for (unsigned quarter = 0; quarter <= 4; quarter++)
            assert_near(recipe_learning_rate(&recipe, quarter, quarter / 4.0),
                        0.5 * cases[i].factors[quarter]);
    }
}

static void warmup_rises_evenly_and_wastes_no_step(void **state)
{
    struct recipe recipe = {.schedule = SCHEDULE_CONSTANT, .learning_rate = 4, .warmup_steps = 3};
    for (unsigned step = 0; step < 6; step++)
        assert_near(recipe_learning_rate(&recipe, step, 0), MIN(step + 1, 4));
}

static bool judge_next(struct course *course, double loss, bool cuts_rate)
{
    course->step++;
    return course_judge(course, loss, cuts_rate);
}

static void a_tiny_gain_is_kept_but_is_not_progress(void **state)
{
    struct course course = course_begin(INFINITY);
    assert_true(judge_next(&course, 1, false));
    assert_true(judge_next(&course, 0.9999, false));
    assert_false(judge_next(&course, 0.9999, false));
    assert_false(judge_next(&course, 2, false));
    assert_int_equal(course.best_step, 2);
    assert_int_equal(course.stale_checks, 3);
    assert_near(course.rate_factor, 1);

    assert_true(judge_next(&course, 0.9, false));
    assert_int_equal(course.stale_checks, 0);
}

static void every_third_stale_check_cuts_the_rate(void **state)
{
    struct course course = course_begin(INFINITY);
    for (unsigned stale = 0; stale < 8; stale++) {
        judge_next(&course, 1, true);
        assert_near(course.rate_factor, stale < 3 ? 1 : stale < 6 ? 0.4 : 0.16);
    }
}

static json_t *through_text(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    json = json_loads(text, 0, NULL);
    free(text);
    return json;
}

static void a_course_comes_back_exactly(void **state)
{
    struct err err;
    struct course back, course = {9, 6, 1.0 / 3, 2.0 / 3, 1, 0.16, M_PI, M_E, 77, 0.1, INFINITY};
    json_t *json = through_text(course_to_json(&course));
    assert_ok(course_from_json(&back, json, &err));
    assert_memory_equal(&back, &course, sizeof course);

    json_object_set_new(json, "best_step", json_integer(10));
    assert_fails(course_from_json(&back, json, &err), ERR_DATA_LOSS, "not valid");
    json_decref(json);
}

static struct recipe choose(enum algorithm algorithm, uint64_t rows, double seconds)
{
    struct column columns[] = {{.kind = COLUMN_NUMBER}, {.kind = COLUMN_CATEGORY}};
    struct dataset dataset = {
        .schema = {columns, .column_count = 2, .number_count = 1, .code_count = 1,
                   .label.task = TASK_REGRESSION},
        .training.rows = rows,
        .validation.rows = 1,
    };
    struct train_settings settings = train_settings_default();
    return recipe_choose(&settings, &dataset, algorithm, seconds);
}

static void defaults_are_valid_at_any_size_and_come_back_exactly(void **state)
{
    struct err err;
    for (enum algorithm a = ALGORITHM_LINEAR; a < ALGORITHM_COUNT; a++) {
        for (uint64_t rows = 1; rows <= UINT32_MAX; rows *= 7) {
            struct recipe recipe = choose(a, rows, INFINITY), back;
            require(recipe.batch_rows <= (double)rows && recipe.fitted_rows <= (double)rows);
            require(recipe.check_every <= recipe.steps && recipe.learning_rate > 0);

            json_t *json = through_text(recipe_to_json(&recipe));
            assert_ok(recipe_from_json(&back, json, &err));
            json_t *again = recipe_to_json(&back);
            assert_true(json_equal(json, again));
            json_decref(again);
            json_object_del(json, "check_every");
            assert_fails(recipe_from_json(&back, json, &err), ERR_DATA_LOSS, "not valid");
            json_decref(json);
        }
    }
}

static void trees_take_a_sample_and_longer_steps_when_time_is_short(void **state)
{
    struct recipe ample = choose(ALGORITHM_BOOSTED_TREES, 1000000, INFINITY);
    struct recipe hurried = choose(ALGORITHM_BOOSTED_TREES, 1000000, 0.1);
    require(ample.fitted_rows == 1000000 && hurried.fitted_rows < ample.fitted_rows / 2);
    require(hurried.learning_rate > ample.learning_rate && hurried.learning_rate <= 0.5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(schedules_have_their_shapes),
        cmocka_unit_test(warmup_rises_evenly_and_wastes_no_step),
        cmocka_unit_test(a_tiny_gain_is_kept_but_is_not_progress),
        cmocka_unit_test(every_third_stale_check_cuts_the_rate),
        cmocka_unit_test(a_course_comes_back_exactly),
        cmocka_unit_test(defaults_are_valid_at_any_size_and_come_back_exactly),
        cmocka_unit_test(trees_take_a_sample_and_longer_steps_when_time_is_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
