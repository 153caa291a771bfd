#include "platform/control/tuning/advice.h"

#include <math.h>

#include "base/checksum.h"
#include "platform/control/training/plan.h"
#include "platform/control/tuning/trial.h"
#include "tune/stopping.h"

/* A study with its trials, and the message that each came from. */
struct question {
    struct tune_study study;
    json_t **messages;
    struct arena arena;
};

static double *new_doubles(struct arena *arena, size_t count)
{
    return arena_alloc(arena, count * sizeof(double));
}

static bool read_trial(const struct study *s, const json_t *message, struct arena *arena,
                       struct tune_trial *trial)
{
    double *point = new_doubles(arena, s->search.space.count);
    double *metrics = new_doubles(arena, s->search.metric_count);
    const json_t *final = json_object_get(message, "finalMeasurement");
    for (size_t i = 0; i < s->search.metric_count; i++)
        metrics[i] = measurement_get(final, s->metrics[i].id, &metrics[i])
                         ? s->metrics[i].sign * metrics[i]
                         : NAN;
    *trial = (struct tune_trial){point,
                                 trial_is(message, "SUCCEEDED")    ? TUNE_MEASURED
                                 : trial_is(message, "INFEASIBLE") ? TUNE_INFEASIBLE
                                                                   : TUNE_PENDING,
                                 metrics};
    struct err ignored;
    return study_point(s, json_object_get(message, "parameters"), point, &ignored) &&
           study_point_is_whole(s, point);
}

static struct question question_of(const struct study *s, const json_t *trials)
{
    struct question q = {s->search};
    size_t count = json_array_size(trials);
    struct tune_trial *all = arena_alloc(&q.arena, count * sizeof *all);
    q.messages = arena_alloc(&q.arena, count * sizeof(json_t *));
    q.study.trials = all;
    for (size_t i = 0; i < count; i++)
        if (read_trial(s, json_array_get(trials, i), &q.arena, &all[q.study.trial_count]))
            q.messages[q.study.trial_count++] = json_array_get(trials, i);
    return q;
}

static bool pin(const struct study *s, const json_t *pinned, struct question *q, struct err *err)
{
    double point[TUNE_MAX_PARAMETERS];
    if (!study_point(s, pinned, point, err))
        return false;
    struct tune_parameter *all = arena_alloc(&q->arena, s->search.space.count * sizeof *all);
    for (size_t i = 0; i < s->search.space.count; i++) {
        all[i] = s->search.space.parameters[i];
        all[i].is_pinned = !isnan(point[i]);
        all[i].pinned_value = point[i];
    }
    q->study.space.parameters = all;
    return true;
}

json_t *advice_suggest(const struct study *s, const json_t *trials, const json_t *pinned,
                       size_t wanted, struct err *err)
{
    struct question q = question_of(s, trials);
    size_t width = s->search.space.count, count = 0;
    double *points = new_doubles(&q.arena, wanted * width);
    bool ok = pin(s, pinned, &q, err) &&
              (wanted == 0 || tune_suggest(&q.study, wanted, points, &count, err));
    json_t *suggestions = ok ? json_array() : NULL;
    for (size_t i = 0; ok && i < count; i++)
        json_array_append_new(suggestions, study_parameters(s, points + i * width));
    arena_fini(&q.arena);
    return suggestions;
}

json_t *advice_optimal(const struct study *s, const json_t *trials)
{
    struct question q = question_of(s, trials);
    json_t *optimal = json_array();
    size_t most = s->search.metric_count == 1 ? 1 : SIZE_MAX;
    for (size_t i = 0; i < q.study.trial_count && json_array_size(optimal) < most; i++)
        if (tune_trial_is_optimal(&q.study, i))
            json_array_append(optimal, q.messages[i]);
    arena_fini(&q.arena);
    return optimal;
}

static int compare_reports(const void *left, const void *right)
{
    const struct tune_report *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

/* Measurements that give no steps count as one step each. */
static struct tune_curve curve_of(const struct study *s, const json_t *measurements,
                                  struct arena *arena)
{
    size_t total = json_array_size(measurements), count = 0;
    struct tune_report *reports = arena_alloc(arena, total * sizeof *reports);
    bool has_positions = s->stops_by_time;
    for (size_t i = 0; i < total; i++) {
        const json_t *m = json_array_get(measurements, i);
        double position = s->stops_by_time ? measurement_seconds(m) : (double)measurement_step(m);
        double value;
        if (measurement_get(m, s->metrics->id, &value))
            reports[count++] = (struct tune_report){position, s->metrics->sign * value};
        has_positions |= position > 0;
    }
    for (size_t i = 0; !has_positions && i < count; i++)
        reports[i].position = (double)i + 1;
    if (count > 1)
        qsort(reports, count, sizeof *reports, compare_reports);
    return (struct tune_curve){reports, count};
}

bool advice_should_stop(const struct study *s, const json_t *measurements, const json_t *finished)
{
    if (s->stopping_rule == STOPS_NEVER || json_array_size(measurements) == 0)
        return false;
    struct arena arena = {0};
    size_t count = json_array_size(finished);
    struct tune_curve *peers = arena_alloc(&arena, count * sizeof *peers);
    for (size_t i = 0; i < count; i++)
        peers[i] = curve_of(s, json_array_get(finished, i), &arena);
    bool should = (s->stopping_rule == STOPS_BY_MEDIAN ? tune_stop_by_median : tune_stop_by_decay)(
        curve_of(s, measurements, &arena), peers, count);
    arena_fini(&arena);
    return should;
}

uint64_t advice_seed(const json_t *resource)
{
    const json_t *label = json_object_get(json_object_get(resource, "labels"), SEED_LABEL);
    struct slice text = json_slice(label ? label : json_object_get(resource, "name"));
    return checksum_of(text.data, text.size);
}
