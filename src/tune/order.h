/* order.h: ranks and quantiles of doubles, none of which is NAN. */
#pragma once
#include <stddef.h>

/* Sorts `values`, of which there is at least one, and interpolates between them. */
double order_quantile(double *values, size_t count, double share);

/* A new array of the indices, from that of the largest value down. Equal ones keep their order. */
size_t *order_new_ranking(const double *values, size_t count);
