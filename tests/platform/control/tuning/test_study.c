#include <math.h>

#include "base/file.h"
#include "base/rng.h"
#include "base/timestamp.h"
#include "platform/control/tuning/limits.h"
#include "platform/control/tuning/report_line.h"
#include "platform/control/tuning/trial.h"
#include "support/backquoted.h"

#define UNIT "`doubleValueSpec`: {`maxValue`: 1}"
#define X "{`parameterId`: `x`, " UNIT "}"
#define KIND(children)                                                                             \
    "{`parameterId`: `kind`, `categoricalValueSpec`: {`values`: [`a`, `b`]}, "                     \
    "`conditionalParameterSpecs`: [" children "]}"
#define WHEN(values, spec)                                                                         \
    "{`parentCategoricalValues`: {`values`: [" values "]}, `parameterSpec`: " spec "}"

/* `more` are further members of the spec, each after a comma. */
static json_t *study_of(const char *parameters, const char *more)
{
    return backquoted(path_format("{`createTime`: `1970-01-01T00:00:00Z`, `studySpec`: {`metrics`: "
                                  "[{`metricId`: `m`}], `parameters`: [%s]%s}}",
                                  parameters, more)
                          .text);
}

static void a_bad_spec_is_refused_with_its_place(void **state)
{
    static const struct {
        const char *parameters, *more, *words;
    } cases[] = {
        {"", "", "at least one parameter"},
        {X ", {" UNIT "}", "", "parameters[1]: parameterId is required"},
        {"{`parameterId`: `a b`, " UNIT "}", "", "white space"},
        {"{`parameterId`: `x`}", "", "\"x\": it needs a doubleValueSpec"},
        {"{`parameterId`: `x`, `doubleValueSpec`: {`minValue`: 1}}", "", "\"x\""},
        {"{`parameterId`: `x`, `doubleValueSpec`: {`maxValue`: `Infinity`}}", "", "\"x\""},
        {"{`parameterId`: `x`, `scaleType`: `UNIT_LOG_SCALE`, " UNIT "}", "", "\"x\""},
        {"{`parameterId`: `x`, `scaleType`: `UNIT_REVERSE_LOG_SCALE`, " UNIT "}", "", "\"x\""},
        {"{`parameterId`: `x`, `scaleType`: `UNIT_LOG_SCALE`, `discreteValueSpec`: {`values`: [0, "
         "1]}}",
         "", "\"x\""},
        {"{`parameterId`: `x`, `integerValueSpec`: {`maxValue`: `9223372036854775807`}}", "",
         "\"x\""},
        {"{`parameterId`: `x`, `integerValueSpec`: {`defaultValue`: `2`}}", "", "defaultValue"},
        {"{`parameterId`: `x`, `discreteValueSpec`: {}}", "", "values must list"},
        {"{`parameterId`: `x`, `discreteValueSpec`: {`values`: [1, `NaN`]}}", "", "values[1]"},
        {"{`parameterId`: `x`, `discreteValueSpec`: {`values`: [1, 1]}}", "", "\"x\""},
        {"{`parameterId`: `x`, `categoricalValueSpec`: {`values`: [`a`, `a`]}}", "",
         "listed twice"},
        {X ", " X, "", "two parameters called \"x\""},
        {X ", " KIND(WHEN("`a`", X)), "", "two parameters called \"x\""},
        {KIND(WHEN("`a`", X) ", " WHEN("`b`, `a`", X)), "", "two parameters called \"x\""},
        {KIND(WHEN("`c`", X)), "", "\"c\" is not a value that \"kind\" can have"},
        {KIND("{`parentIntValues`: {`values`: [`1`]}, `parameterSpec`: " X "}"), "",
         "parentCategoricalValues must list"},
        {KIND("{}"), "", "parameterId is required"},
        {"{`parameterId`: `y`, " UNIT ", `conditionalParameterSpecs`: [" WHEN("`a`", X) "]}", "",
         "cannot depend on \"y\""},
        {X, ", `algorithm`: `GRID_SEARCH`", "grid"},
        {X, ", `metrics`: [{`metricId`: `m`}, {`metricId`: `m`}]", "listed twice"},
        {X, ", `metrics`: [{`metricId`: `m`}, {`metricId`: `n`}], `decayCurveStoppingSpec`: {}",
         "one metric"},
        {X, ", `studyStoppingConfig`: {`maxNumTrials`: 0}", "maxNumTrials must be above 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        json_t *study = study_of(cases[i].parameters, cases[i].more);
        assert_fails(study_check(study, &err), ERR_INVALID_ARGUMENT, cases[i].words);
        json_decref(study);
    }
}

static void a_name_may_recur_where_no_trial_has_it_twice(void **state)
{
    json_t *study =
        study_of(KIND(WHEN("`a`", X) ", " WHEN(
                     "`b`", "{`parameterId`: `d`, `discreteValueSpec`: {`values`: [3, 0.1]}, "
                            "`conditionalParameterSpecs`: [{`parentDiscreteValues`: {`values`: "
                            "[0.10000000001]}, `parameterSpec`: " X "}]}")),
                 "");
    json_t *given = backquoted("[{`parameterId`: `kind`, `value`: `b`}, {`parameterId`: `d`, "
                               "`value`: 0.1}, {`parameterId`: `x`, `value`: 1}]");
    struct study s;
    struct err err;
    double point[4];
    assert_ok(study_init(&s, study, &err) && study_point(&s, given, point, &err));
    require(point[0] == 1 && isnan(point[1]) && point[2] == 0.1 && point[3] == 1);
    json_t *again = study_parameters(&s, point);
    require(json_equal(again, given) && study_point_is_whole(&s, point));
    json_array_append_new(given, json_copy(json_array_get(given, 0)));
    assert_fails(study_point(&s, given, point, &err), ERR_INVALID_ARGUMENT, "given twice");
    json_decref(again);
    json_decref(given);
    study_fini(&s);
    json_decref(study);
}

static void an_argument_gives_its_double_back_exactly(void **state)
{
    struct rng rng = rng_stream(1, 0, 0);
    for (int i = 0; i < 10000; i++) {
        double value = ldexp(rng_uniform(&rng) - 0.5, (int)rng_below(&rng, 200) - 100);
        json_t *json = study_new_double(value);
        struct buf text = BUF_WITH_LIMIT(KIB);
        trial_add_value(&text, json);
        require(strtod(buf_string(&text), NULL) == value);
        buf_fini(&text);
        json_decref(json);
    }
}

/* Trial i ends at second i + 1, with that value; a NAN is still under way. */
static json_t *trials_of(const double *values, size_t count)
{
    json_t *trials = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *trial = json_pack("{ss}", "state", "ACTIVE");
        json_array_append_new(trials, trial);
        if (isnan(values[i]))
            continue;
        json_t *final = measurement_new(0, 0);
        measurement_set(final, "m", values[i]);
        json_object_update_new(
            trial, json_pack("{ss so ss}", "state", "SUCCEEDED", "finalMeasurement", final,
                             "endTime", timestamp_format((int64_t)(i + 1) * SECOND_US).text));
    }
    return trials;
}

static void limits_apply_in_googles_order(void **state)
{
    static const struct {
        const char *config, *reached;
        size_t room;
        int review_second; /* 0 for never */
    } cases[] = {
        {"`maxNumTrials`: 7", "", 2},
        {"`maxNumTrials`: 5, `minNumTrials`: 9", "maxNumTrials"},
        {"`maxNumTrialsNoProgress`: 2", "maxNumTrialsNoProgress"}, /* a tie is no progress */
        {"`maxNumTrialsNoProgress`: 3", "", SIZE_MAX},
        {"`maxNumTrialsNoProgress`: 2, `minNumTrials`: 5", "", SIZE_MAX},
        {"`maxDurationNoProgress`: `8s`", "maxDurationNoProgress"},
        {"`maxDurationNoProgress`: `9s`", "", SIZE_MAX, 11},
        {"`maximumRuntimeConstraint`: {`maxDuration`: `10s`}", "maximumRuntimeConstraint"},
        {"`maximumRuntimeConstraint`: {`endTime`: `1970-01-01T00:00:30Z`}", "", SIZE_MAX, 30},
        {"`maxDurationNoProgress`: `1s`, `minimumRuntimeConstraint`: {`maxDuration`: `20s`}", "",
         SIZE_MAX, 20},
    };
    json_t *trials = trials_of((double[]){0, 5, 5, 1, NAN}, 5);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *study =
            study_of(X, path_format(", `studyStoppingConfig`: {%s}", cases[i].config).text);
        struct study s;
        struct err err;
        assert_ok(study_init(&s, study, &err));
        struct allowance a = limits_judge(&s, study, trials, 10 * SECOND_US);
        assert_string_equal(a.reached ? a.reached : "", cases[i].reached);
        assert_int_equal(a.room, cases[i].room);
        assert_int_equal(a.review_us,
                         cases[i].review_second ? cases[i].review_second * SECOND_US : NEVER_US);
        study_fini(&s);
        json_decref(study);
    }
    json_decref(trials);
}

static void a_line_of_a_metric_file_is_read_as_programs_write_it(void **state)
{
    static const struct {
        const char *text;
        double value;
        int64_t step;
    } cases[] = {
        {"{\"checkpoint_path\": \"7\", \"global_step\": \"3\", \"m\": \"1e-05\", \"timestamp\": "
         "1.5, \"trial\": \"2\"}",
         1e-5, 3},
        {"\xEF\xBB\xBF{\"m\": 99999999999999999999, \"note\": \"a \\\" NaN\"}", 1e20},
        {"{\"m\": -Infinity, \"global_step\": 4}", -INFINITY, 4},
        {"{\"m\": NaN, \"global_step\": -1}", NAN},
        {"{\"m\": \"-nan\", \"global_step\": 1e300}", NAN},
        {"{\"m\": \"1e999\"}", INFINITY},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct report_line line;
        struct err err;
        assert_ok(report_line_parse(slice_of(cases[i].text), &line, &err));
        require(line.count == 1 && strcmp(line.metrics[0].name, "m") == 0 &&
                line.step == cases[i].step);
        require(isnan(cases[i].value) ? isnan(line.metrics[0].value)
                                      : line.metrics[0].value == cases[i].value);
        report_line_fini(&line);
    }
    static const char *const bad[] = {
        "", "[1]", "{\"m\": \"0.5", "{\"m\": \"\"}", "{\"m\": \"1x\"}", "{\"trial\": 1}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct report_line line;
        struct err err;
        assert_fails(report_line_parse(slice_of(bad[i]), &line, &err), ERR_INVALID_ARGUMENT, "it ");
        report_line_fini(&line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_spec_is_refused_with_its_place),
        cmocka_unit_test(a_name_may_recur_where_no_trial_has_it_twice),
        cmocka_unit_test(an_argument_gives_its_double_back_exactly),
        cmocka_unit_test(limits_apply_in_googles_order),
        cmocka_unit_test(a_line_of_a_metric_file_is_read_as_programs_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
