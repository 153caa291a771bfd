#include "tune/order.h"

#include "base/mem.h"

static int by_value(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double order_quantile(double *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, by_value);
    double at = share * (double)(count - 1);
    size_t below = (size_t)at, above = MIN(below + 1, count - 1);
    return values[below] + (at - (double)below) * (values[above] - values[below]);
}

static int by_rank(const void *a, const void *b, void *values)
{
    size_t left = *(const size_t *)a, right = *(const size_t *)b;
    int order = by_value((const double *)values + right, (const double *)values + left);
    return order ? order : (left > right) - (left < right);
}

size_t *order_new_ranking(const double *values, size_t count)
{
    size_t *ranking = NEW_ARRAY(size_t, count);
    for (size_t i = 0; i < count; i++)
        ranking[i] = i;
    qsort_r(ranking, count, sizeof *ranking, by_rank, (void *)values);
    return ranking;
}
