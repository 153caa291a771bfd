/* What a client may do to a trial, and what it may ask. */
#include "base/text.h"
#include "base/timestamp.h"
#include "platform/control/tuning/trial.h"
#include "platform/control/tuning/vizier.h"

#define MAX_METRICS 64 /* in a measurement, which may hold more than the study's own */
#define MAX_TEXT_BYTES 4096

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static bool check_text(const json_t *message, const char *field, struct err *err)
{
    return strlen(json_get_string(message, field)) <= MAX_TEXT_BYTES ||
           invalid(err, "%s may have at most %d bytes", field, MAX_TEXT_BYTES);
}

static bool check_measurement(const json_t *measurement, struct err *err)
{
    const json_t *metrics = json_object_get(measurement, "metrics");
    if (measurement_step(measurement) < 0 || measurement_seconds(measurement) < 0)
        return invalid(err, "stepCount and elapsedDuration must not be negative");
    if (json_array_size(metrics) == 0 || json_array_size(metrics) > MAX_METRICS)
        return invalid(err, "metrics must list from 1 to %d metrics", MAX_METRICS);
    for (size_t i = 0; i < json_array_size(metrics); i++)
        if (json_slice(json_object_get(json_array_get(metrics, i), "metricId")).size >
            STUDY_MAX_NAME_BYTES)
            return invalid(err, "a metricId may have at most %d bytes", STUDY_MAX_NAME_BYTES);
    return true;
}

static bool check_final(const struct study *s, const json_t *final, struct err *err)
{
    const char *lacking = measurement_lacks(s, final);
    return lacking ? invalid(err, "it lacks the study's metric \"%s\"", lacking)
                   : check_measurement(final, err);
}

static bool check_open(const json_t *trial, struct err *err)
{
    return !trial_has_ended(trial) ||
           err_set(err, ERR_FAILED_PRECONDITION, "the trial %s has already ended as %s",
                   json_get_string(trial, "id"), json_get_string(trial, "state"));
}

/* One at the same step and time replaces the earlier, so that a call may be repeated. */
static bool insert_in_order(json_t *trial, json_t *measurement, struct err *err)
{
    if (!json_object_get(trial, "measurements"))
        json_object_set_new(trial, "measurements", json_array());
    json_t *all = json_object_get(trial, "measurements");
    size_t at = json_array_size(all);
    while (at && measurements_compare(json_array_get(all, at - 1), measurement) >= 0)
        at--;
    if (at < json_array_size(all) &&
        measurements_compare(json_array_get(all, at), measurement) == 0)
        json_array_remove(all, at);
    json_array_insert(all, at, measurement);
    return (json_array_size(all) <= VIZIER_MAX_MEASUREMENTS &&
            json_dumpb(all, NULL, 0, JSON_COMPACT) <= MIB) ||
           err_set(err, ERR_OUT_OF_RANGE, "a trial may have %d measurements, and 1 MiB of them",
                   VIZIER_MAX_MEASUREMENTS);
}

bool vizier_add_measurement(const struct study *s, json_t *trial, const json_t *request,
                            struct err *err)
{
    json_t *measurement = json_object_get(request, "measurement");
    if (!check_open(trial, err))
        return false;
    if (!check_measurement(measurement, err))
        return err_wrap(err, "measurement");
    int64_t start_us = 0;
    timestamp_parse(slice_of(json_get_string(trial, "startTime")), &start_us);
    json_object_update_missing_new(measurement,
                                   measurement_new(0, (double)(timestamp_now() - start_us) / 1e6));
    return insert_in_order(trial, measurement, err);
}

static json_t *reason_in(const json_t *message)
{
    json_t *given = json_object_get(message, "infeasibleReason");
    return given ? json_incref(given) : json_string("Its client said so.");
}

bool vizier_complete_trial(const struct study *s, json_t *trial, const json_t *request,
                           struct err *err)
{
    const json_t *given = json_object_get(request, "finalMeasurement");
    if (!check_open(trial, err) || !check_text(request, "infeasibleReason", err))
        return false;
    if (json_is_true(json_object_get(request, "trialInfeasible"))) {
        trial_rule_out(trial, reason_in(request));
        return true;
    }
    bool is_given = json_object_size(given) > 0;
    if (is_given && !check_final(s, given, err))
        return err_wrap(err, "finalMeasurement");
    json_t *final = is_given ? json_deep_copy(given)
                             : measurements_select(s, json_object_get(trial, "measurements"));
    const char *lacking = measurement_lacks(s, final);
    if (lacking)
        trial_rule_out(trial, json_sprintf("It was completed with no value of %s.", lacking));
    else
        trial_conclude(s, trial, json_incref(final));
    json_decref(final);
    return true;
}

bool vizier_stop_trial(const struct study *s, json_t *trial, const json_t *request, struct err *err)
{
    if (!check_open(trial, err))
        return false;
    trial_set_state(trial, "STOPPING");
    return true;
}

static int compare_with_next(const json_t *measurements, size_t i)
{
    const json_t *next = json_array_get(measurements, i + 1);
    return next ? measurements_compare(json_array_get(measurements, i), next) : -1;
}

static bool check_given_measurements(const json_t *measurements, struct err *err)
{
    if (json_array_size(measurements) > VIZIER_MAX_MEASUREMENTS)
        return invalid(err, "a trial may have %d measurements", VIZIER_MAX_MEASUREMENTS);
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        if (!check_measurement(json_array_get(measurements, i), err))
            return err_wrap(err, "measurements[%zu]", i);
        if (compare_with_next(measurements, i) > 0)
            return invalid(err, "measurements must be in order of stepCount and elapsedDuration");
    }
    return true;
}

/* A trial that is only requested may leave parameters to the search. */
bool vizier_accept_trial(const struct study *s, json_t *trial, struct err *err)
{
    double point[TUNE_MAX_PARAMETERS];
    json_t *final = json_object_get(trial, "finalMeasurement");
    if (!study_point(s, json_object_get(trial, "parameters"), point, err))
        return err_wrap(err, "parameters");
    if (!check_text(trial, "clientId", err) || !check_text(trial, "infeasibleReason", err) ||
        !check_given_measurements(json_object_get(trial, "measurements"), err))
        return false;
    if (trial_is(trial, "INFEASIBLE")) {
        json_object_del(trial, "finalMeasurement");
        trial_rule_out(trial, reason_in(trial));
    } else if (final || trial_is(trial, "SUCCEEDED")) {
        if (!check_final(s, final, err))
            return err_wrap(err, "finalMeasurement");
        json_incref(final);
        json_object_del(trial, "finalMeasurement");
        trial_conclude(s, trial, final);
    } else if (!trial_is(trial, "ACTIVE")) {
        trial_set_state(trial, "REQUESTED");
    }
    if (!trial_is(trial, "INFEASIBLE"))
        json_object_del(trial, "infeasibleReason");
    return trial_is(trial, "REQUESTED") || study_point_is_whole(s, point) ||
           invalid(err, "parameters: only a REQUESTED trial may leave some out");
}

bool vizier_check_suggest(const struct study *s, const json_t *request, struct err *err)
{
    const json_t *contexts = json_object_get(request, "contexts");
    size_t count = json_get_count(request, "suggestionCount");
    if (count == 0 || count > VIZIER_MAX_SUGGESTIONS)
        return invalid(err, "suggestionCount must be from 1 to %d", VIZIER_MAX_SUGGESTIONS);
    if (contexts && json_array_size(contexts) != count)
        return invalid(err, "contexts must be empty, or have one for each suggestion");
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        double point[TUNE_MAX_PARAMETERS];
        if (!study_point(s, json_object_get(json_array_get(contexts, i), "parameters"), point, err))
            return err_wrap(err, "contexts[%zu]", i);
    }
    return check_text(request, "clientId", err);
}
