#include "base/dynlib.h"

#include <dlfcn.h>
#include <string.h>

#include "base/mem.h"

static void *open_any(const struct dynlib *library, int flags)
{
    void *handle = NULL;
    for (size_t i = 0; !handle && i < COUNT_OF(library->sonames) && library->sonames[i]; i++)
        handle = dlopen(library->sonames[i], RTLD_NOW | RTLD_LOCAL | flags);
    return handle;
}

static void *open_with_variable(const struct dynlib *library)
{
    const char *name = library->variable[0], *current = name ? getenv(name) : NULL;
    if (!name || (current && strcmp(current, library->variable[1]) == 0))
        return open_any(library, 0);
    char *before = current ? mem_copy_string(current) : NULL;
    setenv(name, library->variable[1], 1);
    void *handle = open_any(library, 0);
    if (before)
        setenv(name, before, 1);
    else
        unsetenv(name);
    free(before);
    return handle;
}

bool dynlib_load(const struct dynlib *library, void *table, struct err *err)
{
    void *handle = open_any(library, RTLD_NOLOAD);
    if (!handle)
        handle = open_with_variable(library);
    if (!handle)
        return err_set(err, ERR_FAILED_PRECONDITION,
                       "%s is not installed; install it with: sudo apt-get install %s",
                       library->title, library->package);
    for (size_t i = 0; i < library->symbol_count; i++) {
        const struct dynlib_symbol *symbol = &library->symbols[i];
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return err_set(err, ERR_FAILED_PRECONDITION,
                           "the installed %s is too old, as it lacks %s; upgrade the package %s",
                           library->title, symbol->name, library->package);
        memcpy((char *)table + symbol->offset, &address, sizeof address);
    }
    return true;
}
