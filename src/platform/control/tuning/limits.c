#include "platform/control/tuning/limits.h"

#include <math.h>

#include "base/timestamp.h"
#include "platform/control/tuning/trial.h"

#define LONGEST_SECONDS 1e10

/* How the trials that have ended have fared. */
struct history {
    size_t ended_count;
    size_t stale_count; /* of those, how many ended after the best */
    int64_t best_us;    /* when that ended; 0 if there is none */
};

static double number_of(const json_t *message, const char *field)
{
    return study_read_double(json_object_get(message, field)); /* of a duration, its seconds */
}

bool limits_check(const struct study *s, struct err *err)
{
    static const char *const positive[] = {"maxNumTrials", "maxNumTrialsNoProgress",
                                           "maxDurationNoProgress"};
    for (size_t i = 0; i < COUNT_OF(positive); i++)
        if (json_object_get(s->limits, positive[i]) && number_of(s->limits, positive[i]) <= 0)
            return err_set(err, ERR_INVALID_ARGUMENT, "studyStoppingConfig.%s must be above 0",
                           positive[i]);
    return s->search.metric_count == 1 ||
           (!json_object_get(s->limits, "maxNumTrialsNoProgress") &&
            !json_object_get(s->limits, "maxDurationNoProgress")) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "studyStoppingConfig can judge progress only in a study with one metric");
}

static int64_t time_of(const json_t *message, const char *field)
{
    int64_t time_us;
    return timestamp_parse(slice_of(json_get_string(message, field)), &time_us) ? time_us : 0;
}

static int64_t later_by(int64_t time_us, const json_t *message, const char *field)
{
    return time_us + (int64_t)(fmin(fmax(number_of(message, field), 0), LONGEST_SECONDS) * 1e6);
}

/* When a StudyTimeConstraint is met. */
static int64_t moment_of(const json_t *constraint, int64_t created_us, int64_t otherwise)
{
    if (json_object_get(constraint, "endTime"))
        return time_of(constraint, "endTime");
    return json_object_get(constraint, "maxDuration")
               ? later_by(created_us, constraint, "maxDuration")
               : otherwise;
}

static struct history history_of(const struct study *s, const json_t *trials)
{
    struct history h = {0};
    double best = -INFINITY, value;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        h.ended_count += trial_has_ended(trial);
        if (!measurement_get(json_object_get(trial, "finalMeasurement"), s->metrics->id, &value))
            continue;
        int64_t end_us = time_of(trial, "endTime");
        value *= s->metrics->sign;
        if (value > best || (value == best && end_us < h.best_us)) {
            best = value;
            h.best_us = end_us;
        }
    }
    for (size_t i = 0; i < json_array_size(trials); i++)
        h.stale_count += time_of(json_array_get(trials, i), "endTime") > h.best_us;
    return h;
}

static bool has_reached(const json_t *limits, const char *field, size_t count)
{
    return json_object_get(limits, field) && (double)count >= number_of(limits, field);
}

struct allowance limits_judge(const struct study *s, const json_t *resource, const json_t *trials,
                              int64_t now_us)
{
    const json_t *l = s->limits;
    size_t count = json_array_size(trials);
    if (!l)
        return (struct allowance){.room = SIZE_MAX, .review_us = NEVER_US};
    struct history h = history_of(s, trials);
    int64_t created_us = time_of(resource, "createTime");
    int64_t least_us = moment_of(json_object_get(l, "minimumRuntimeConstraint"), created_us, 0);
    int64_t most_us =
        moment_of(json_object_get(l, "maximumRuntimeConstraint"), created_us, NEVER_US);
    int64_t stale_us = h.best_us && json_object_get(l, "maxDurationNoProgress")
                           ? later_by(h.best_us, l, "maxDurationNoProgress")
                           : NEVER_US;

    struct allowance a = {.room = SIZE_MAX, .review_us = NEVER_US};
    if (now_us < least_us)
        a.review_us = least_us;
    else if ((double)h.ended_count < number_of(l, "minNumTrials"))
        a.review_us = NEVER_US; /* only a trial's end can change that */
    else if (now_us >= most_us)
        a.reached = "maximumRuntimeConstraint";
    else if (has_reached(l, "maxNumTrialsNoProgress", h.stale_count))
        a.reached = "maxNumTrialsNoProgress";
    else if (now_us >= stale_us)
        a.reached = "maxDurationNoProgress";
    else
        a.review_us = MIN(most_us, stale_us);
    /* The trials that fill a study are meant to run, so its count stops none of them. */
    a.stops_running = a.reached && json_is_true(json_object_get(l, "shouldStopAsap"));
    if (!a.reached && has_reached(l, "maxNumTrials", count))
        a.reached = "maxNumTrials";
    if (a.reached)
        a.room = 0;
    else if (json_object_get(l, "maxNumTrials"))
        a.room = (size_t)number_of(l, "maxNumTrials") - count;
    return a;
}
