#include "standby/witness.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Allocators call getenv before anything else works, so this cannot ask for the C library's. */
static char *look_up(const char *name)
{
    size_t size = strlen(name);
    for (char **entry = environ; size && entry && *entry; entry++)
        if (strncmp(*entry, name, size) == 0 && (*entry)[size] == '=')
            return *entry + size + 1;
    return NULL;
}

char *getenv(const char *name)
{
    int before = errno;
    if (look_up(WITNESS_VARIABLE) && write(WITNESS_FD, name, strlen(name) + 1) < 0)
        errno = before;
    return look_up(name);
}

/* Nothing in a sandbox gains privileges, so the two are one. */
char *secure_getenv(const char *name)
{
    return getenv(name);
}
