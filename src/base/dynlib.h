/* dynlib.h: heavy or optional libraries, loaded on first use and never unloaded. */
#pragma once
#include <stddef.h>

#include "base/err.h"

struct dynlib_symbol {
    const char *name;
    size_t offset; /* of the function pointer in the caller's table */
};

struct dynlib {
    const char *title;
    const char *package;     /* the Debian package that provides it */
    const char *sonames[5];  /* tried in order, up to the first NULL */
    const char *variable[2]; /* a name and value that the library must see while it loads */
    const struct dynlib_symbol *symbols;
    size_t symbol_count;
};

/* Fills the function pointers in `table`. Fails with FAILED_PRECONDITION, giving the command that
 * installs the library. The first call for a library edits the environment briefly, so make it
 * before starting threads that read the environment. */
MUST_USE bool dynlib_load(const struct dynlib *library, void *table, struct err *err);
