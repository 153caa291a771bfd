/* openblas.h: loading OpenBLAS so that each call runs on its caller's thread. */
#pragma once
#include "base/dynlib.h"

enum {
    CBLAS_ROW_MAJOR = 101,
    CBLAS_COLUMN_MAJOR = 102,
    CBLAS_NO_TRANSPOSE = 111,
    CBLAS_TRANSPOSE = 112,
    CBLAS_LOWER = 122,
    CBLAS_NON_UNIT = 131,
    CBLAS_LEFT = 141,
};

/* dynlib_load, which also refuses a build that two threads cannot call. */
MUST_USE bool openblas_load(const struct dynlib_symbol *symbols, size_t count, void *table,
                            struct err *err);

/* Edits the environment now, and for good, so that loading is safe once there are threads. */
void openblas_expect(void);
