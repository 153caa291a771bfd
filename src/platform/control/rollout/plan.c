#include "platform/control/rollout/plan.h"

#include <math.h>

#include "base/fields.h"
#include "base/text.h"
#include "platform/control/rollout/accuracy.h"
#include "platform/control/rollout/judge.h"

#define PLAIN_STEP_SECONDS 10
#define WEEK_SECONDS (7 * 86400.0)
#define PLAN(member) offsetof(struct rollout_plan, member)

const char *const undecided_words[] = {"rollback", "wait", "promote", NULL};

static const struct number_setting {
    const char *name;
    size_t offset;
    double usual, least, most;
} numbers[] = {
    {"stepSeconds", PLAN(step_seconds), 60, 0, WEEK_SECONDS},
    {"minRequests", PLAN(min_requests), 50, 1, 1e9},
    {"patienceSeconds", PLAN(patience_seconds), 1800, 0, WEEK_SECONDS},
    {"confidence", PLAN(confidence), 0.95, 0.5, 0.999999},
    {"errorTolerance", PLAN(standards.errors), 0.01, 1e-6, 1},
    {"latencyRatio", PLAN(standards.latency_ratio), 1.5, 1, 1000},
    {"latencySlackMs", PLAN(standards.latency_ms), 2, 0, 1e6},
    {"spreadTolerance", PLAN(standards.spread), 0.4, 0.01, 1000},
    {"accuracyTolerance", PLAN(standards.accuracy), 0.01, 0, 1},
    {"rmseTolerance", PLAN(standards.rmse), 0.05, 0, 1000},
};

/* The settings as they are written. The numbers go straight to their places. */
struct written {
    struct rollout_plan plan; /* first, so that its offsets hold here too */
    json_t *steps, *skip;
    const char *undecided;
};

static double number_in(const struct rollout_plan *plan, const struct number_setting *setting)
{
    return *(const double *)((const char *)plan + setting->offset);
}

static bool read_fields(const json_t *object, struct written *w, struct err *err)
{
    struct field fields[COUNT_OF(numbers) + 5] = {
        [COUNT_OF(numbers)] = {"steps", FIELD_LIST, offsetof(struct written, steps)},
        {"plain", FIELD_SWITCH, PLAN(is_plain)},
        {"undecided", FIELD_TEXT, offsetof(struct written, undecided)},
        {"skip", FIELD_TEXTS, offsetof(struct written, skip)},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        fields[i] = (struct field){numbers[i].name, FIELD_NUMBER, numbers[i].offset};
        *(double *)((char *)&w->plan + numbers[i].offset) = numbers[i].usual;
    }
    if (json_is_true(json_object_get(object, "plain")))
        w->plan.step_seconds = PLAIN_STEP_SECONDS;
    if (!fields_read(object, fields, w, err))
        return false;
    for (const struct number_setting *s = numbers; s < numbers + COUNT_OF(numbers); s++)
        if (number_in(&w->plan, s) < s->least || number_in(&w->plan, s) > s->most)
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be from %g to %g, not %g",
                           s->name, s->least, s->most, number_in(&w->plan, s));
    return true;
}

static bool read_steps(const json_t *steps, struct rollout_plan *plan, struct err *err)
{
    static const unsigned usual[] = {5, 25, 50};
    memcpy(plan->steps, usual, sizeof usual);
    plan->step_count = steps ? json_array_size(steps) : COUNT_OF(usual);
    /* Every rollout ends at 100, whether or not that is written. */
    if (steps && json_number_value(json_array_get(steps, plan->step_count - 1)) == 100)
        plan->step_count--;
    if (plan->step_count > PLAN_MAX_STEPS || (plan->step_count == 0 && !plan->is_plain))
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "there must be from 1 to %d steps below 100%%, in which to compare",
                       PLAN_MAX_STEPS);
    for (size_t i = 0; steps && i < plan->step_count; i++) {
        double percent = json_number_value(json_array_get(steps, i));
        if (percent != floor(percent) || percent <= (i ? plan->steps[i - 1] : 0) || percent > 99)
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "the steps must be whole percents that rise, like 5,25,50; step %zu "
                           "is not",
                           i + 1);
        plan->steps[i] = (unsigned)percent;
    }
    return true;
}

static bool read_skip(struct slice name, struct rollout_plan *plan, struct err *err)
{
    struct nearest nearest = {.word = name};
    for (enum check check = 0; check < CHECK_ACCURACY; check++) {
        if (slice_equal(name, slice_of(check_name(check)))) {
            plan->skips[check] = true;
            plan->skips[CHECK_TAIL] |= check == CHECK_LATENCY;
            return true;
        }
        nearest_offer(&nearest, slice_of(check_name(check)));
    }
    err_format(err, ERR_INVALID_ARGUMENT,
               "the checks that can be skipped are errors, refusals, latency, tail and spread, not "
               "\"%s\"",
               text_shown(name).text);
    nearest_suggest(&nearest, err);
    return false;
}

static bool read_undecided(const char *word, struct rollout_plan *plan, struct err *err)
{
    for (plan->undecided = 0; undecided_words[plan->undecided]; plan->undecided++)
        if (strcmp(word, undecided_words[plan->undecided]) == 0)
            return true;
    return err_set(err, ERR_INVALID_ARGUMENT,
                   "\"undecided\" must be rollback, wait or promote, not \"%s\"",
                   text_shown(slice_of(word)).text);
}

bool rollout_plan_read(const json_t *object, struct rollout_plan *plan, struct err *err)
{
    struct written w = {.undecided = undecided_words[UNDECIDED_ROLL_BACK]};
    bool ok = read_fields(object, &w, err) && read_steps(w.steps, &w.plan, err) &&
              read_undecided(w.undecided, &w.plan, err);
    for (size_t i = 0; ok && i < json_array_size(w.skip); i++)
        ok = read_skip(json_slice(json_array_get(w.skip, i)), &w.plan, err);
    *plan = w.plan;
    plan->standards.pass_risk = 1 - plan->confidence;
    plan->standards.alarm_risk = judge_share_risk(1 - plan->confidence, plan->step_count);
    return ok;
}

json_t *rollout_plan_to_json(const struct rollout_plan *plan)
{
    json_t *steps = json_array(), *skip = json_array();
    for (size_t i = 0; i < plan->step_count; i++)
        json_array_append_new(steps, json_integer(plan->steps[i]));
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (plan->skips[check])
            json_array_append_new(skip, json_string(check_name(check)));
    json_t *json = json_pack("{so sb ss so}", "steps", steps, "plain", plan->is_plain, "undecided",
                             undecided_words[plan->undecided], "skip", skip);
    for (const struct number_setting *s = numbers; s < numbers + COUNT_OF(numbers); s++)
        json_object_set_new(json, s->name, json_real(number_in(plan, s)));
    return json;
}

bool labelled_read(const json_t *object, struct labelled *l, struct err *err)
{
    static const struct field fields[] = {
        {"columns", FIELD_TEXTS, offsetof(struct labelled, columns), true},
        {"rows", FIELD_LIST, offsetof(struct labelled, rows), true},
        {"labels", FIELD_LIST, offsetof(struct labelled, labels), true},
        {0},
    };
    if (!fields_read(object, fields, l, err))
        return false;
    size_t count = json_array_size(l->rows), width = json_array_size(l->columns);
    if (count < ACCURACY_LEAST_ROWS || count > LABELLED_MAX_ROWS)
        return err_set(err, ERR_INVALID_ARGUMENT, "there must be from %d to %d rows, not %zu",
                       ACCURACY_LEAST_ROWS, LABELLED_MAX_ROWS, count);
    if (width == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "there is no column but the target");
    if (json_array_size(l->labels) != count)
        return err_set(err, ERR_INVALID_ARGUMENT, "there are %zu rows but %zu labels", count,
                       json_array_size(l->labels));
    for (size_t i = 0; i < count; i++) {
        const json_t *label = json_array_get(l->labels, i);
        if (json_array_size(json_array_get(l->rows, i)) != width)
            return err_set(err, ERR_INVALID_ARGUMENT, "row %zu is not a list of %zu values", i + 1,
                           width);
        if (!json_is_string(label) && !json_is_number(label) && !json_is_boolean(label))
            return err_set(err, ERR_INVALID_ARGUMENT, "label %zu is not a text or a number", i + 1);
    }
    return true;
}
