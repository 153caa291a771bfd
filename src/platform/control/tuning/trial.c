#include "platform/control/tuning/trial.h"

#include <math.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/number.h"
#include "base/timestamp.h"

#define SHOWN_DIGITS 6

bool trial_is(const json_t *trial, const char *state)
{
    return strcmp(json_get_string(trial, "state"), state) == 0;
}

bool trial_has_ended(const json_t *trial)
{
    return trial_is(trial, "SUCCEEDED") || trial_is(trial, "INFEASIBLE");
}

void trial_set_state(json_t *trial, const char *state)
{
    json_object_set_new(trial, "state", json_string(state));
    if (trial_has_ended(trial))
        json_object_set_new(trial, "endTime", json_string(timestamp_format(timestamp_now()).text));
}

void trial_rule_out(json_t *trial, json_t *reason)
{
    trial_set_state(trial, "INFEASIBLE");
    json_object_set_new(trial, "infeasibleReason", reason);
}

void trial_conclude(const struct study *s, json_t *trial, json_t *final)
{
    for (size_t i = 0; i < s->search.metric_count; i++) {
        double value;
        if (measurement_get(final, s->metrics[i].id, &value) && !isfinite(value)) {
            trial_rule_out(trial, json_sprintf("It reported %s for %s.",
                                               number_format(value, 1).text, s->metrics[i].id));
            json_decref(final);
            return;
        }
    }
    trial_set_state(trial, "SUCCEEDED");
    json_object_set_new(trial, "finalMeasurement", final);
}

void trial_add_value(struct buf *out, const json_t *value)
{
    if (json_is_string(value)) {
        buf_add(out, json_slice(value));
    } else if (json_is_integer(value)) {
        buf_printf(out, "%lld", json_integer_value(value));
    } else {
        char text[32];
        int digits = 15;
        do
            snprintf(text, sizeof text, "%.*g", digits, json_real_value(value));
        while (digits++ < 17 && strtod(text, NULL) != json_real_value(value));
        buf_add(out, slice_of(text));
    }
}

static void add_pairs(struct buf *out, const json_t *pairs, const char *key)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i), *value = json_object_get(pair, "value");
        buf_printf(out, "%s%s=", i ? ", " : "", json_get_string(pair, key));
        if (!value || json_is_real(value))
            buf_add(out, slice_of(number_format(json_real_value(value), SHOWN_DIGITS).text));
        else
            trial_add_value(out, value);
    }
}

void trial_add_parameters(struct buf *out, const json_t *trial)
{
    add_pairs(out, json_object_get(trial, "parameters"), "parameterId");
}

void trial_add_metrics(struct buf *out, const json_t *trial)
{
    measurement_add_metrics(out, json_object_get(trial, "finalMeasurement"));
}

void measurement_add_metrics(struct buf *out, const json_t *measurement)
{
    add_pairs(out, json_object_get(measurement, "metrics"), "metricId");
}

json_t *measurement_new(int64_t step, double elapsed_seconds)
{
    return json_pack("{so so* s[]}", "elapsedDuration",
                     json_sprintf("%.6fs", fmax(elapsed_seconds, 0)), "stepCount",
                     step ? json_sprintf("%lld", (long long)step) : NULL, "metrics");
}

static json_t *find_metric(const json_t *measurement, const char *metric)
{
    const json_t *metrics = json_object_get(measurement, "metrics");
    for (size_t i = 0; i < json_array_size(metrics); i++)
        if (strcmp(json_get_string(json_array_get(metrics, i), "metricId"), metric) == 0)
            return json_array_get(metrics, i);
    return NULL;
}

void measurement_set(json_t *measurement, const char *metric, double value)
{
    json_t *entry = find_metric(measurement, metric);
    if (!entry) {
        entry = json_pack("{ss}", "metricId", metric);
        json_array_append_new(json_object_get(measurement, "metrics"), entry);
    }
    if (value == 0)
        json_object_del(entry, "value");
    else
        json_object_set_new(entry, "value", study_new_double(value));
}

bool measurement_get(const json_t *measurement, const char *metric, double *value)
{
    const json_t *entry = find_metric(measurement, metric);
    *value = study_read_double(json_object_get(entry, "value"));
    return entry != NULL;
}

int64_t measurement_step(const json_t *measurement)
{
    return strtoll(json_get_string(measurement, "stepCount"), NULL, 10);
}

double measurement_seconds(const json_t *measurement)
{
    return strtod(json_get_string(measurement, "elapsedDuration"), NULL);
}

const char *measurement_lacks(const struct study *s, const json_t *measurement)
{
    for (size_t i = 0; i < s->search.metric_count; i++)
        if (!find_metric(measurement, s->metrics[i].id))
            return s->metrics[i].id;
    return NULL;
}

static const json_t *last_with(const json_t *measurements, const char *metric, double *value)
{
    for (size_t i = json_array_size(measurements); i-- > 0;)
        if (measurement_get(json_array_get(measurements, i), metric, value))
            return json_array_get(measurements, i);
    return NULL;
}

/* The later of two that tie, as that is the model which the trial ends with. */
static const json_t *best_by(const json_t *measurements, struct study_metric metric)
{
    const json_t *best = NULL;
    double best_value = -INFINITY, value;
    for (size_t i = 0; i < json_array_size(measurements); i++) {
        if (measurement_get(json_array_get(measurements, i), metric.id, &value) &&
            isfinite(value) && metric.sign * value >= best_value) {
            best = json_array_get(measurements, i);
            best_value = metric.sign * value;
        }
    }
    return best;
}

json_t *measurements_select(const struct study *s, const json_t *in_order_of_time)
{
    const json_t *chosen = s->selects_best ? best_by(in_order_of_time, s->metrics[0]) : NULL;
    if (!chosen)
        chosen = json_array_get(in_order_of_time, json_array_size(in_order_of_time) - 1);
    json_t *final = json_deep_copy(chosen);
    for (size_t i = 0; final && i < s->search.metric_count; i++) {
        const char *metric = s->metrics[i].id;
        double last;
        if (last_with(in_order_of_time, metric, &last) &&
            (!isfinite(last) || !find_metric(final, metric)))
            measurement_set(final, metric, last);
    }
    return final;
}

int measurements_compare(const json_t *a, const json_t *b)
{
    int64_t a_step = measurement_step(a), b_step = measurement_step(b);
    if (a_step != b_step)
        return a_step < b_step ? -1 : 1;
    double lead = measurement_seconds(a) - measurement_seconds(b);
    return (lead > 0) - (lead < 0);
}

static int compare_places(const void *a, const void *b)
{
    return measurements_compare(*(json_t *const *)a, *(json_t *const *)b);
}

json_t *measurements_thin(const json_t *measurements, size_t most)
{
    size_t count = json_array_size(measurements), kept = MIN(count, most);
    json_t **sorted = NEW_ARRAY(json_t *, count + 1), *thinned = json_array();
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(measurements, i);
    qsort(sorted, count, sizeof(json_t *), compare_places);
    for (size_t i = 0; i < kept; i++)
        json_array_append(thinned, sorted[i ? i * (count - 1) / (kept - 1) : 0]);
    free(sorted);
    return thinned;
}
