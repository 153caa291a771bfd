/* Products from OpenBLAS, one thread a call, with plain C for everything else. */
#include "base/dynlib.h"
#include "engine/nn/cpu/kernels.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_NO_TRANSPOSE = 111, CBLAS_TRANSPOSE = 112 };

struct openblas {
    sgemm_function *sgemm;
    int (*get_parallel)(void);
};

static const struct dynlib_symbol symbols[] = {
    {"cblas_sgemm", offsetof(struct openblas, sgemm)},
    {"openblas_get_parallel", offsetof(struct openblas, get_parallel)},
};

static const struct dynlib library = {
    .title = "OpenBLAS",
    .package = "libopenblas0-pthread",
    .sonames = {"libopenblas.so.0", "libopenblas.so"},
    .variable = {"OPENBLAS_NUM_THREADS", "1"}, /* or it starts threads that compete with ours */
    .symbols = symbols,
    .symbol_count = COUNT_OF(symbols),
};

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
    struct openblas openblas;
    if (!dynlib_load(&library, &openblas, err) || !kernels_plain(kernels, err))
        return false;
    if (openblas.get_parallel() == 0)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the serial build of OpenBLAS gives wrong products when two threads call "
                       "it; install the other with: sudo apt-get install %s",
                       library.package);
    kernels->name = "blas";
    kernels->matmul = matmul;
    kernels->cuts_anywhere = false;
    kernels->sgemm = openblas.sgemm;
    return true;
}
