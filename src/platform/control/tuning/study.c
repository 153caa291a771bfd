#include "platform/control/tuning/study.h"

#include <math.h>

#include "base/sort.h"
#include "base/text.h"
#include "platform/control/tuning/limits.h"

#define DISCRETE_EPSILON 1e-10 /* Google's */

#define invalid(err, ...) err_set(err, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static const struct {
    const char *spec, *condition;
} fields_of_type[] = {
    [TUNE_DOUBLE] = {"doubleValueSpec"},
    [TUNE_INTEGER] = {"integerValueSpec", "parentIntValues"},
    [TUNE_DISCRETE] = {"discreteValueSpec", "parentDiscreteValues"},
    [TUNE_CATEGORICAL] = {"categoricalValueSpec", "parentCategoricalValues"},
};

/* It reads a 64-bit integer too, which is digits in a string. */
double study_read_double(const json_t *value)
{
    return json_is_string(value) ? strtod(json_string_value(value), NULL)
                                 : json_number_value(value);
}

json_t *study_new_double(double value)
{
    if (!isfinite(value))
        return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    return value == floor(value) && fabs(value) <= TUNE_MAX_INTEGER
               ? json_integer((json_int_t)value)
               : json_real(value);
}

static bool is(const json_t *message, const char *field, const char *word)
{
    return strcmp(json_get_string(message, field), word) == 0;
}

static bool check_id(const json_t *message, const char *field, struct err *err)
{
    const char *id = json_get_string(message, field);
    if (!*id)
        return invalid(err, "%s is required", field);
    for (const char *c = id; *c; c++)
        if ((unsigned char)*c <= ' ')
            return invalid(err, "%s \"%s\" must not hold white space", field,
                           text_shown(slice_of(id)).text);
    return strlen(id) <= STUDY_MAX_NAME_BYTES ||
           invalid(err, "%s may have at most %d bytes", field, STUDY_MAX_NAME_BYTES);
}

static bool read_metrics(struct study *s, const json_t *metrics, struct err *err)
{
    size_t count = s->search.metric_count = json_array_size(metrics);
    if (count == 0 || count > STUDY_MAX_METRICS)
        return invalid(err, "metrics must list from 1 to %d metrics", STUDY_MAX_METRICS);
    for (size_t i = 0; i < count; i++) {
        const json_t *metric = json_array_get(metrics, i);
        if (!check_id(metric, "metricId", err))
            return err_wrap(err, "metrics[%zu]", i);
        s->metrics[i] = (struct study_metric){json_get_string(metric, "metricId"),
                                              is(metric, "goal", "MINIMIZE") ? -1 : 1};
        for (size_t j = 0; j < i; j++)
            if (strcmp(s->metrics[i].id, s->metrics[j].id) == 0)
                return invalid(err, "the metric \"%s\" is listed twice", s->metrics[i].id);
    }
    return true;
}

static double nearest_value(const struct tune_parameter *p, double value)
{
    double nearest = NAN;
    for (size_t i = 0; i < p->value_count; i++)
        if (isnan(nearest) || fabs(p->values[i] - value) < fabs(nearest - value))
            nearest = p->values[i];
    return nearest;
}

/* How a point spells a value of the parameter at `index`. NAN if it has no such value. */
static double coordinate_of(const struct study *s, size_t index, const json_t *value)
{
    const struct tune_parameter *p = &s->search.space.parameters[index];
    if (p->type == TUNE_CATEGORICAL) {
        for (size_t i = 0; i < p->value_count; i++)
            if (json_equal(value, json_array_get(s->categories[index], i)))
                return (double)i;
        return NAN;
    }
    double number = study_read_double(value);
    if (p->type != TUNE_DISCRETE)
        return tune_parameter_holds(p, number) ? number : NAN;
    double nearest = nearest_value(p, number);
    return fabs(nearest - number) <= DISCRETE_EPSILON ? nearest : NAN;
}

static bool refuse_value(const char *name, const json_t *value, struct err *err)
{
    char text[200] = "";
    json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return invalid(err, "%s is not a value that \"%s\" can have", text_shown(slice_of(text)).text,
                   name);
}

static bool read_values(struct study *s, struct tune_parameter *p, const json_t *list,
                        struct err *err)
{
    p->value_count = json_array_size(list);
    if (p->value_count == 0 || p->value_count > STUDY_MAX_VALUES)
        return invalid(err, "values must list from 1 to %d values", STUDY_MAX_VALUES);
    if (p->type == TUNE_CATEGORICAL) {
        size_t index = (size_t)(p - s->search.space.parameters);
        s->categories[index] = list;
        for (size_t i = 0; i < p->value_count; i++)
            if (coordinate_of(s, index, json_array_get(list, i)) != (double)i)
                return invalid(err, "\"%s\" is listed twice",
                               text_shown(json_slice(json_array_get(list, i))).text);
        return true;
    }
    double *values = arena_alloc(&s->arena, p->value_count * sizeof *values);
    for (size_t i = 0; i < p->value_count; i++)
        if (!isfinite(values[i] = study_read_double(json_array_get(list, i))))
            return invalid(err, "values[%zu] is not a finite number", i);
    sort_doubles(values, p->value_count);
    p->values = values;
    return true;
}

static bool read_range(struct study *s, struct tune_parameter *p, const json_t *spec,
                       struct err *err)
{
    const json_t *range;
    while (!(range = json_object_get(spec, fields_of_type[p->type].spec)))
        if (++p->type == COUNT_OF(fields_of_type))
            return invalid(err, "it needs a doubleValueSpec, an integerValueSpec, a "
                                "discreteValueSpec or a categoricalValueSpec");
    if (p->type != TUNE_CATEGORICAL)
        p->scale = is(spec, "scaleType", "UNIT_LOG_SCALE")           ? TUNE_LOG
                   : is(spec, "scaleType", "UNIT_REVERSE_LOG_SCALE") ? TUNE_REVERSE_LOG
                                                                     : TUNE_LINEAR;
    p->low = study_read_double(json_object_get(range, "minValue"));
    p->high = study_read_double(json_object_get(range, "maxValue"));
    if (p->type >= TUNE_DISCRETE && !read_values(s, p, json_object_get(range, "values"), err))
        return false;

    const json_t *start = json_object_get(range, "defaultValue");
    if (!(p->has_default = start != NULL))
        return true;
    p->default_value = p->type == TUNE_DISCRETE
                           ? nearest_value(p, study_read_double(start))
                           : coordinate_of(s, (size_t)(p - s->search.space.parameters), start);
    return !isnan(p->default_value) || refuse_value(p->name, start, err) ||
           err_wrap(err, "defaultValue");
}

static bool read_condition(struct study *s, struct tune_parameter *p, const json_t *conditional,
                           struct err *err)
{
    const struct tune_parameter *parent = &s->search.space.parameters[p->parent];
    const char *field = fields_of_type[parent->type].condition;
    if (!field)
        return invalid(err, "it cannot depend on \"%s\", which is a range of doubles",
                       parent->name);
    const json_t *list = json_object_get(json_object_get(conditional, field), "values");
    size_t count = json_array_size(list);
    if (count == 0 || count > STUDY_MAX_VALUES)
        return invalid(err, "%s must list from 1 to %d values of \"%s\"", field, STUDY_MAX_VALUES,
                       parent->name);
    double *values = arena_alloc(&s->arena, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        if (isnan(values[i] = coordinate_of(s, p->parent, json_array_get(list, i))))
            return refuse_value(parent->name, json_array_get(list, i), err) ||
                   err_wrap(err, "%s", field);
    p->parent_values = values;
    p->parent_value_count = count;
    return true;
}

/* `conditional` is NULL at the top, and then `parent` means nothing. */
static bool read_parameter(struct study *s, struct tune_parameter *all, const json_t *spec,
                           const json_t *conditional, size_t parent, struct err *err)
{
    if (s->search.space.count == TUNE_MAX_PARAMETERS)
        return invalid(err, "a study may have at most %d parameters", TUNE_MAX_PARAMETERS);
    size_t index = s->search.space.count++;
    struct tune_parameter *p = &all[index];
    *p = (struct tune_parameter){json_get_string(spec, "parameterId"), .parent = parent};
    if (!check_id(spec, "parameterId", err))
        return false;
    if (!read_range(s, p, spec, err) || (conditional && !read_condition(s, p, conditional, err)))
        return err_wrap(err, "the parameter \"%s\"", p->name);
    const json_t *children = json_object_get(spec, "conditionalParameterSpecs");
    for (size_t i = 0; i < json_array_size(children); i++) {
        const json_t *child = json_array_get(children, i);
        if (!read_parameter(s, all, json_object_get(child, "parameterSpec"), child, index, err))
            return false;
    }
    return true;
}

static bool conditions_overlap(const struct tune_parameter *a, const struct tune_parameter *b)
{
    for (size_t i = 0; i < a->parent_value_count; i++)
        for (size_t j = 0; j < b->parent_value_count; j++)
            if (a->parent_values[i] == b->parent_values[j])
                return true;
    return false;
}

/* Climbs to where the two branch apart. A parent comes first, so the later one is the lower. */
static bool can_meet(const struct tune_parameter *all, const struct tune_parameter *a,
                     const struct tune_parameter *b)
{
    while (a != b && a->parent_value_count && b->parent_value_count) {
        if (a->parent == b->parent)
            return conditions_overlap(a, b);
        if (a->parent > b->parent)
            a = &all[a->parent];
        else
            b = &all[b->parent];
    }
    return true;
}

static bool read_parameters(struct study *s, const json_t *specs, struct err *err)
{
    struct tune_parameter *all = arena_alloc(&s->arena, TUNE_MAX_PARAMETERS * sizeof *all);
    s->search.space.parameters = all;
    if (json_array_size(specs) == 0)
        return invalid(err, "parameters must list at least one parameter");
    for (size_t i = 0; i < json_array_size(specs); i++)
        if (!read_parameter(s, all, json_array_get(specs, i), NULL, 0, err))
            return err_wrap(err, "parameters[%zu]", i);
    for (const struct tune_parameter *a = all; a < all + s->search.space.count; a++)
        for (const struct tune_parameter *b = all; b < a; b++)
            if (strcmp(a->name, b->name) == 0 && can_meet(all, a, b))
                return invalid(err, "a trial could have two parameters called \"%s\"", a->name);
    return true;
}

static bool read_stopping_rule(struct study *s, const json_t *spec, struct err *err)
{
    const json_t *median = json_object_get(spec, "medianAutomatedStoppingSpec");
    const json_t *rule = median ? median : json_object_get(spec, "decayCurveStoppingSpec");
    s->stopping_rule = median ? STOPS_BY_MEDIAN : rule ? STOPS_BY_DECAY : STOPS_NEVER;
    s->stops_by_time = json_is_true(json_object_get(rule, "useElapsedDuration"));
    return !rule || s->search.metric_count == 1 ||
           invalid(err, "trials can be stopped early only in a study with one metric");
}

bool study_init(struct study *s, const json_t *resource, struct err *err)
{
    const json_t *spec = json_object_get(resource, "studySpec");
    *s = (struct study){
        .search.algorithm = is(spec, "algorithm", "GRID_SEARCH")     ? TUNE_GRID
                            : is(spec, "algorithm", "RANDOM_SEARCH") ? TUNE_RANDOM
                                                                     : TUNE_BANDIT,
        .search.is_noisy = is(spec, "observationNoise", "HIGH"),
        .selects_best = is(spec, "measurementSelectionType", "BEST_MEASUREMENT"),
        .limits = json_object_get(spec, "studyStoppingConfig"),
    };
    return (read_metrics(s, json_object_get(spec, "metrics"), err) &&
            read_parameters(s, json_object_get(spec, "parameters"), err) &&
            read_stopping_rule(s, spec, err) && limits_check(s, err) &&
            tune_study_check(&s->search, err)) ||
           err_wrap(err, "studySpec");
}

void study_fini(struct study *s)
{
    arena_fini(&s->arena);
}

bool study_check(const json_t *resource, struct err *err)
{
    struct study s;
    bool ok = study_init(&s, resource, err);
    study_fini(&s);
    return ok;
}

json_t *study_parameters(const struct study *s, const double *point)
{
    json_t *parameters = json_array();
    for (size_t i = 0; i < s->search.space.count; i++) {
        if (isnan(point[i]))
            continue;
        json_t *value = s->categories[i]
                            ? json_copy(json_array_get(s->categories[i], (size_t)point[i]))
                            : study_new_double(point[i]);
        json_array_append_new(parameters,
                              json_pack("{ss so}", "parameterId",
                                        s->search.space.parameters[i].name, "value", value));
    }
    return parameters;
}

static const json_t *find_given(const json_t *parameters, const char *name)
{
    for (size_t i = 0; i < json_array_size(parameters); i++)
        if (is(json_array_get(parameters, i), "parameterId", name))
            return json_array_get(parameters, i);
    return NULL;
}

/* Says why a given parameter has no place in the point, if it has none. */
static bool check_used(const struct study *s, const json_t *parameters, const json_t *given,
                       const double *point, struct err *err)
{
    const char *name = json_get_string(given, "parameterId"), *parent = NULL;
    struct nearest nearest = {.word = slice_of(name)};
    const struct tune_parameter *all = s->search.space.parameters;
    for (size_t i = 0; i < s->search.space.count; i++) {
        nearest_offer(&nearest, slice_of(all[i].name));
        if (strcmp(all[i].name, name) != 0)
            continue;
        if (!isnan(point[i]))
            return given == find_given(parameters, name) ||
                   invalid(err, "\"%s\" is given twice", name);
        parent = all[all[i].parent].name;
    }
    if (parent)
        return invalid(err, "\"%s\" needs a value of \"%s\" under which it applies", name, parent);
    err_format(err, ERR_INVALID_ARGUMENT, "the study has no parameter \"%s\"",
               text_shown(nearest.word).text);
    nearest_suggest(&nearest, err);
    return false;
}

bool study_point(const struct study *s, const json_t *parameters, double *point, struct err *err)
{
    size_t used = 0;
    for (size_t i = 0; i < s->search.space.count; i++) {
        const struct tune_parameter *p = &s->search.space.parameters[i];
        const json_t *given = find_given(parameters, p->name);
        point[i] = NAN;
        if (!given || !tune_parameter_is_active(p, point))
            continue;
        const json_t *value = json_object_get(given, "value");
        bool is_of_type = p->type == TUNE_CATEGORICAL || json_is_number(value);
        if (!is_of_type || isnan(point[i] = coordinate_of(s, i, value)))
            return refuse_value(p->name, value ? value : json_null(), err);
        used++;
    }
    for (size_t i = 0; used < json_array_size(parameters) && i < json_array_size(parameters); i++)
        if (!check_used(s, parameters, json_array_get(parameters, i), point, err))
            return false;
    return true;
}

bool study_point_is_whole(const struct study *s, const double *point)
{
    for (size_t i = 0; i < s->search.space.count; i++)
        if (isnan(point[i]) && tune_parameter_is_active(&s->search.space.parameters[i], point))
            return false;
    return true;
}
