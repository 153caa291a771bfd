/* Products from OpenBLAS, one thread a call, with plain C for everything else. */
#include "base/openblas.h"
#include "engine/nn/cpu/kernels.h"

static const struct dynlib_symbol sgemm_symbol = {"cblas_sgemm", 0};

static void matmul(const struct kernels *self, const struct matmul *op, float *scratch)
{
    self->sgemm(CBLAS_ROW_MAJOR, op->a_transposed ? CBLAS_TRANSPOSE : CBLAS_NO_TRANSPOSE,
                op->b_transposed ? CBLAS_TRANSPOSE : CBLAS_NO_TRANSPOSE, (int)op->m, (int)op->n,
                (int)op->k, 1, op->a, (int)op->lda, op->b, (int)op->ldb, op->accumulate ? 1 : 0,
                op->c, (int)op->ldc);
    plain_finish_matmul(op);
}

bool kernels_blas(struct kernels *kernels, struct err *err)
{
    sgemm_function *sgemm;
    if (!openblas_load(&sgemm_symbol, 1, &sgemm, err) || !kernels_plain(kernels, err))
        return false;
    kernels->name = "blas";
    kernels->matmul = matmul;
    kernels->cuts_anywhere = false;
    kernels->sgemm = sgemm;
    return true;
}
