#include "base/openblas.h"

#include <stdlib.h>

static const struct dynlib_symbol build_symbol = {"openblas_get_parallel", 0};

static const struct dynlib library = {
    .title = "OpenBLAS",
    .package = "libopenblas0-pthread",
    .sonames = {"libopenblas.so.0", "libopenblas.so"},
    .variable = {"OPENBLAS_NUM_THREADS", "1"}, /* or it starts threads that compete with ours */
    .symbols = &build_symbol,
    .symbol_count = 1,
};

bool openblas_load(const struct dynlib_symbol *symbols, size_t count, void *table, struct err *err)
{
    int (*get_parallel)(void);
    if (!dynlib_load(&library, &get_parallel, err))
        return false;
    if (get_parallel() == 0)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "the serial build of OpenBLAS gives wrong products when two threads call "
                       "it; install the other with: sudo apt-get install %s",
                       library.package);
    struct dynlib wanted = library;
    wanted.symbols = symbols;
    wanted.symbol_count = count;
    return dynlib_load(&wanted, table, err);
}

void openblas_expect(void)
{
    setenv(library.variable[0], library.variable[1], 1);
}
