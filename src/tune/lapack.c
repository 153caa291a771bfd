#include "tune/lapack.h"

#include "base/openblas.h"

static const struct dynlib_symbol symbols[] = {
    {"dpotrf_", offsetof(struct lapack, dpotrf)},
    {"dpotri_", offsetof(struct lapack, dpotri)},
    {"cblas_dtrsv", offsetof(struct lapack, dtrsv)},
    {"cblas_dtrsm", offsetof(struct lapack, dtrsm)},
};

bool lapack_load(struct lapack *lapack, struct err *err)
{
    return openblas_load(symbols, COUNT_OF(symbols), lapack, err);
}

static int call(lapack_factor_function *routine, struct triangle t)
{
    int size = (int)t.size, stride = (int)t.stride, failure;
    routine("L", &size, t.cells, &stride, &failure, 1);
    return failure;
}

bool lapack_factor(const struct lapack *lapack, struct triangle a)
{
    return call(lapack->dpotrf, a) == 0;
}

void lapack_invert(const struct lapack *lapack, struct triangle l)
{
    call(lapack->dpotri, l); /* it fails only on a zero in the diagonal, which a factor lacks */
}

void lapack_solve(const struct lapack *lapack, struct triangle l, double *vectors, size_t count)
{
    if (count == 1)
        lapack->dtrsv(CBLAS_COLUMN_MAJOR, CBLAS_LOWER, CBLAS_NO_TRANSPOSE, CBLAS_NON_UNIT,
                      (int)l.size, l.cells, (int)l.stride, vectors, 1);
    else
        lapack->dtrsm(CBLAS_COLUMN_MAJOR, CBLAS_LEFT, CBLAS_LOWER, CBLAS_NO_TRANSPOSE,
                      CBLAS_NON_UNIT, (int)l.size, (int)count, 1, l.cells, (int)l.stride, vectors,
                      (int)l.size);
}

void lapack_solve_back(const struct lapack *lapack, struct triangle l, double *vector)
{
    lapack->dtrsv(CBLAS_COLUMN_MAJOR, CBLAS_LOWER, CBLAS_TRANSPOSE, CBLAS_NON_UNIT, (int)l.size,
                  l.cells, (int)l.stride, vector, 1);
}
