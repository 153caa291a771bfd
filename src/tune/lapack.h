/* lapack.h: Cholesky factors and their solves, from OpenBLAS.
 * A matrix is stored by columns, `stride` apart, and only its lower triangle is read or written. */
#pragma once
#include <stddef.h>

#include "base/err.h"

/* Fortran's routines take everything by address, and the length of each string at the end. */
typedef void lapack_factor_function(const char *, const int *, double *, const int *, int *,
                                    size_t);

struct lapack {
    lapack_factor_function *dpotrf, *dpotri;
    void (*dtrsv)(int, int, int, int, int, const double *, int, double *, int);
    void (*dtrsm)(int, int, int, int, int, int, int, double, const double *, int, double *, int);
};

struct triangle {
    double *cells;
    size_t size, stride;
};

MUST_USE bool lapack_load(struct lapack *lapack, struct err *err);

/* A becomes L, where A = L L'. False if A is not positive definite. */
MUST_USE bool lapack_factor(const struct lapack *lapack, struct triangle a);
void lapack_invert(const struct lapack *lapack, struct triangle l); /* L becomes the inverse of A */

/* Each of `count` vectors, which lie end to end, becomes L \ it. */
void lapack_solve(const struct lapack *lapack, struct triangle l, double *vectors, size_t count);
void lapack_solve_back(const struct lapack *lapack, struct triangle l,
                       double *vector); /* L' \ it */
