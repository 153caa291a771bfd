#include "tune/points.h"

#include <math.h>

#define ABSENT_NUMBER 0.5
#define ABSENT_CATEGORY (-1)

struct range {
    double low, high;
};

static struct range range_of(const struct tune_parameter *p)
{
    if (p->type == TUNE_DISCRETE)
        return (struct range){p->values[0], p->values[p->value_count - 1]};
    return (struct range){p->low, p->high};
}

/* A reverse log scale is a log scale seen in this mirror. */
static double mirror(const struct tune_parameter *p, double value)
{
    struct range r = range_of(p);
    return p->scale == TUNE_REVERSE_LOG ? (r.high - value) + r.low : value;
}

/* Halved, so that the width of any range is finite. */
static double stretch(const struct tune_parameter *p, double value)
{
    return p->scale == TUNE_LINEAR ? value / 2 : log(value);
}

/* An integer owns the stretch up to the next, so 1 to 9 weigh as much as 10 to 99. */
static struct range stretched_range(const struct tune_parameter *p)
{
    struct range r = range_of(p);
    return (struct range){stretch(p, r.low), stretch(p, r.high + (p->type == TUNE_INTEGER))};
}

double place_of(const struct tune_parameter *p, double value)
{
    if (p->type == TUNE_CATEGORICAL)
        return isnan(value) ? ABSENT_CATEGORY : value;
    struct range r = stretched_range(p);
    if (isnan(value) || r.low == r.high)
        return ABSENT_NUMBER;
    value = mirror(p, value);
    double at = stretch(p, value);
    if (p->type == TUNE_INTEGER)
        at = (at + stretch(p, value + 1)) / 2;
    double place = (at - r.low) / (r.high - r.low);
    return p->scale == TUNE_REVERSE_LOG ? 1 - place : place;
}

/* Of the first discrete value that is not less, or of the last. */
static size_t index_of(const struct tune_parameter *p, double value)
{
    size_t low = 0, high = p->value_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (p->values[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

double value_near(const struct tune_parameter *p, double place)
{
    struct range bounds = range_of(p), r = stretched_range(p);
    if (place <= 0 || place >= 1)
        return place <= 0 ? bounds.low : bounds.high;
    double at = r.low + (p->scale == TUNE_REVERSE_LOG ? 1 - place : place) * (r.high - r.low);
    double value = p->scale == TUNE_LINEAR ? 2 * at : exp(at);
    value = mirror(p, p->type == TUNE_INTEGER ? floor(value) : value);
    if (p->type != TUNE_DISCRETE)
        return CLAMP(value, bounds.low, bounds.high);
    size_t above = index_of(p, value), below = above - (above > 0);
    double middle = (place_of(p, p->values[below]) + place_of(p, p->values[above])) / 2;
    return p->values[place < middle ? below : above];
}

double value_at_share(const struct tune_parameter *p, double share)
{
    if (p->is_pinned)
        return p->pinned_value;
    if (p->type == TUNE_DOUBLE || p->type == TUNE_INTEGER)
        return value_near(p, share);
    size_t index = MIN((size_t)(share * (double)p->value_count), p->value_count - 1);
    return p->type == TUNE_DISCRETE ? p->values[index] : (double)index;
}

double value_after(const struct tune_parameter *p, double value, double steps)
{
    if (p->type == TUNE_DOUBLE || p->is_pinned)
        return NAN;
    if (p->type != TUNE_DISCRETE)
        return tune_parameter_holds(p, value + steps) ? value + steps : NAN;
    double index = (double)index_of(p, value) + steps;
    return index >= 0 && index < (double)p->value_count ? p->values[(size_t)index] : NAN;
}

void point_places(const struct tune_space *space, const double *point, double *places)
{
    for (size_t i = 0; i < space->count; i++)
        places[i] = place_of(&space->parameters[i], point[i]);
}

void point_mend(const struct tune_space *space, struct rng *rng, double *point)
{
    for (size_t i = 0; i < space->count; i++) {
        const struct tune_parameter *p = &space->parameters[i];
        if (!tune_parameter_is_active(p, point))
            point[i] = NAN;
        else if (p->is_pinned || isnan(point[i]))
            point[i] = value_at_share(p, rng_uniform(rng));
    }
}

void point_draw(const struct tune_space *space, struct rng *rng, double *point)
{
    for (size_t i = 0; i < space->count; i++)
        point[i] = NAN;
    point_mend(space, rng, point);
}

static void rewind_from(const struct tune_space *space, size_t first, double *point)
{
    for (size_t i = first; i < space->count; i++) {
        const struct tune_parameter *p = &space->parameters[i];
        point[i] = tune_parameter_is_active(p, point) ? value_at_share(p, 0) : NAN;
    }
}

void point_first(const struct tune_space *space, double *point)
{
    rewind_from(space, 0, point);
}

bool point_next(const struct tune_space *space, double *point)
{
    for (size_t i = space->count; i--;) {
        double next = isnan(point[i]) ? NAN : value_after(&space->parameters[i], point[i], 1);
        if (isnan(next))
            continue;
        point[i] = next;
        rewind_from(space, i + 1, point);
        return true;
    }
    return false;
}

/* Equal points have equal keys, whatever the signs of their zeros and the bits of their NANs. */
static struct slice key_of(const struct tune_space *space, const double *point, double *key)
{
    for (size_t i = 0; i < space->count; i++)
        key[i] = isnan(point[i]) ? INFINITY : point[i] + 0.0;
    return (struct slice){(const char *)key, space->count * sizeof *key};
}

void points_add(struct strset *set, const struct tune_space *space, const double *point)
{
    double key[TUNE_MAX_PARAMETERS];
    strset_add(set, key_of(space, point, key));
}

bool points_have(const struct strset *set, const struct tune_space *space, const double *point)
{
    double key[TUNE_MAX_PARAMETERS];
    return strset_find(set, key_of(space, point, key)) != STRSET_NONE;
}
