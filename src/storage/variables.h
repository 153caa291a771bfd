/* variables.h: settings in the form of an environment: NAME=VALUE lines that end in NULL. */
#pragma once
#include "base/slice.h"

/* The first value of that name, or NULL if it has none or an empty one. */
static inline const char *variable(char *const *variables, const char *name)
{
    size_t size = strlen(name);
    for (; *variables; variables++)
        if (strncmp(*variables, name, size) == 0 && (*variables)[size] == '=')
            return (*variables)[size + 1] ? *variables + size + 1 : NULL;
    return NULL;
}

static inline const char *either(const char *first, const char *second)
{
    return first && *first ? first : second;
}

/* Whether a secret or a name can stand in a header as it is. */
static inline bool is_header_word(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] <= ' ' || text.data[i] >= 0x7f)
            return false;
    return true;
}
