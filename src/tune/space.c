#include "tune/space.h"

#include <math.h>

bool tune_parameter_holds(const struct tune_parameter *p, double value)
{
    switch (p->type) {
    case TUNE_DOUBLE:
        return value >= p->low && value <= p->high;
    case TUNE_INTEGER:
        return value >= p->low && value <= p->high && value == floor(value);
    case TUNE_CATEGORICAL:
        return value >= 0 && value < (double)p->value_count && value == floor(value);
    case TUNE_DISCRETE:
        break;
    }
    for (size_t i = 0; i < p->value_count; i++)
        if (p->values[i] == value)
            return true;
    return false;
}

bool tune_parameter_is_active(const struct tune_parameter *p, const double *point)
{
    for (size_t i = 0; i < p->parent_value_count; i++)
        if (p->parent_values[i] == point[p->parent])
            return true;
    return p->parent_value_count == 0;
}

static bool check_range(const struct tune_parameter *p, struct err *err)
{
    if (!isfinite(p->low) || !isfinite(p->high))
        return err_set(err, ERR_INVALID_ARGUMENT, "its bounds must be finite");
    if (p->low > p->high)
        return err_set(err, ERR_INVALID_ARGUMENT, "its minimum, %.15g, is above its maximum, %.15g",
                       p->low, p->high);
    if (p->type == TUNE_DOUBLE)
        return true;
    if (p->low != floor(p->low) || p->high != floor(p->high))
        return err_set(err, ERR_INVALID_ARGUMENT, "its bounds must be whole numbers");
    if (p->low <= -TUNE_MAX_INTEGER || p->high >= TUNE_MAX_INTEGER)
        return err_set(err, ERR_INVALID_ARGUMENT, "its bounds must lie between -%.0f and %.0f",
                       TUNE_MAX_INTEGER, TUNE_MAX_INTEGER);
    return true;
}

static bool check_values(const struct tune_parameter *p, struct err *err)
{
    if (p->value_count == 0)
        return err_set(err, ERR_INVALID_ARGUMENT, "it needs at least one value");
    for (size_t i = 0; p->type == TUNE_DISCRETE && i < p->value_count; i++) {
        if (!isfinite(p->values[i]))
            return err_set(err, ERR_INVALID_ARGUMENT, "its values must be finite");
        if (i && p->values[i] <= p->values[i - 1])
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "its values must increase, but %.15g follows %.15g", p->values[i],
                           p->values[i - 1]);
    }
    return true;
}

static bool check_scale(const struct tune_parameter *p, struct err *err)
{
    if (p->scale == TUNE_LINEAR || p->type == TUNE_CATEGORICAL)
        return true;
    double least = p->type == TUNE_DISCRETE ? p->values[0] : p->low;
    return least > 0 ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "a log scale needs values above zero, but its least is %.15g; give the values "
                   "themselves, such as 0.0001, and not their exponents",
                   least);
}

static bool check_condition(const struct tune_space *space, size_t index, struct err *err)
{
    const struct tune_parameter *p = &space->parameters[index];
    if (p->parent_value_count == 0)
        return true;
    if (p->parent >= index)
        return err_set(err, ERR_INVALID_ARGUMENT, "its parent must come before it");
    const struct tune_parameter *parent = &space->parameters[p->parent];
    if (parent->type == TUNE_DOUBLE)
        return err_set(err, ERR_INVALID_ARGUMENT, "it cannot depend on \"%s\", which is a double",
                       parent->name);
    for (size_t i = 0; i < p->parent_value_count; i++)
        if (!tune_parameter_holds(parent, p->parent_values[i]))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "it depends on \"%s\" being %.15g, which that never is", parent->name,
                           p->parent_values[i]);
    return true;
}

static bool check_parameter(const struct tune_space *space, size_t index, struct err *err)
{
    const struct tune_parameter *p = &space->parameters[index];
    bool is_range = p->type == TUNE_DOUBLE || p->type == TUNE_INTEGER;
    if (!(is_range ? check_range(p, err) : check_values(p, err)) || !check_scale(p, err))
        return false;
    if (p->has_default && !tune_parameter_holds(p, p->default_value))
        return err_set(err, ERR_INVALID_ARGUMENT, "its default, %.15g, is not among its values",
                       p->default_value);
    if (p->is_pinned && !tune_parameter_holds(p, p->pinned_value))
        return err_set(err, ERR_INVALID_ARGUMENT, "%.15g is not among its values", p->pinned_value);
    return check_condition(space, index, err);
}

bool tune_space_check(const struct tune_space *space, struct err *err)
{
    if (space->count == 0 || space->count > TUNE_MAX_PARAMETERS)
        return err_set(err, ERR_INVALID_ARGUMENT, "a study takes from 1 to %d parameters, not %zu",
                       TUNE_MAX_PARAMETERS, space->count);
    for (size_t i = 0; i < space->count; i++)
        if (!check_parameter(space, i, err))
            return err_wrap(err, "parameter \"%s\"", space->parameters[i].name);
    return true;
}
