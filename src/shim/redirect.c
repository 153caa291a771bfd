#include "shim/redirect.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "shim/gcs.h"

#define ASSIGNS GCS_VARIABLE "="

/* Written once, before the program has threads, so that it may then clear its environment. */
static char assignment[sizeof ASSIGNS + PATH_MAX];
static const char *library;

/* Other libraries' constructors may come before ours and need it. */
__attribute__((constructor)) static void learn(void)
{
    const char *value = getenv(GCS_VARIABLE);
    Dl_info self;
    if (*assignment || !value || *value != '/' || strlen(value) >= PATH_MAX ||
        !dladdr(assignment, &self))
        return;
    library = self.dli_fname;
    stpcpy(stpcpy(assignment, ASSIGNS), value);
}

static const char *folder(void)
{
    if (!*assignment)
        learn();
    return assignment + strlen(ASSIGNS);
}

const char *redirect_assignment(void)
{
    return *folder() ? assignment : NULL;
}

const char *redirect_library(void)
{
    return library;
}

static bool is_within(const char *path, size_t size, const char *top)
{
    size_t top_size = strlen(top);
    return top_size && size >= top_size && memcmp(path, top, top_size) == 0 &&
           (size == top_size || path[top_size] == '/');
}

/* What follows /gcs, or NULL. */
static const char *below_gcs(const char *path)
{
    if (!path || *path != '/')
        return NULL;
    while (path[1] == '/' || (path[1] == '.' && path[2] == '/'))
        path += path[1] == '/' ? 1 : 2;
    size_t size = strnlen(path, PATH_MAX);
    bool is = is_within(path, size, GCS) && size < PATH_MAX && *folder() &&
              !is_within(path, size, folder());
    return is ? path + strlen(GCS) : NULL;
}

size_t redirect_room(const char *path)
{
    const char *rest = below_gcs(path);
    return rest ? strlen(folder()) + strlen(rest) + 1 : 1;
}

const char *redirect_path(const char *path, char *room)
{
    const char *rest = below_gcs(path);
    if (!rest)
        return path;
    stpcpy(stpcpy(room, folder()), rest);
    return room;
}

size_t redirect_back(char *path, size_t size)
{
    size_t top_size = strlen(folder());
    if (top_size < strlen(GCS) || !is_within(path, size, folder()))
        return size;
    memmove(mempcpy(path, GCS, strlen(GCS)), path + top_size, size - top_size);
    return strlen(GCS) + size - top_size;
}

void *redirect_next(void **known, const char *name)
{
    void *address = __atomic_load_n(known, __ATOMIC_RELAXED);
    if (!address) {
        address = dlsym(RTLD_NEXT, name);
        __atomic_store_n(known, address, __ATOMIC_RELAXED);
    }
    return address;
}
