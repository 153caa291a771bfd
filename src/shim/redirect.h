/* redirect.h: the /gcs shim, which is preloaded into jobs that have no sandbox.
 *
 * It stands in front of the C library's calls that take or give a path, and swaps /gcs for the
 * folder that GCS_VARIABLE names. It is a convenience and no barrier. It allocates nothing on the
 * way in, so the calls stay as safe in signal handlers and after vfork as they were. */
#pragma once
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

/* `path` itself, which may be NULL, or its real place. That lasts until the caller returns. */
#define REDIRECTED(path) redirect_path(path, __builtin_alloca(redirect_room(path)))
size_t redirect_room(const char *path);
const char *redirect_path(const char *path, char *room);

/* Turns a real path back, in place, and returns its new size, which is no larger. */
size_t redirect_back(char *path, size_t size);

/* What a program's environment needs for the shim to work in it. */
const char *redirect_assignment(void); /* of GCS_VARIABLE; NULL if the shim is idle */
const char *redirect_library(void);    /* the shim's own path */

/* Declares `next`, the C library's own function of that name, which is looked up once. */
#define NEXT(name)                                                                                 \
    static void *next_address;                                                                     \
    __typeof__(name) *next = (__typeof__(name) *)redirect_next(&next_address, #name)
void *redirect_next(void **known, const char *name);
