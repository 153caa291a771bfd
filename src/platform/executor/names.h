/* names.h: the names of gangs, replicas and projects, which become those of files. */
#pragma once
#include "base/text.h"

/* In a gang's folder. */
#define SHARED_FOLDER "shared"
#define SOCKETS_FOLDER "sockets"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define NAME_MAX_BYTES 128

static inline bool is_name(const char *text)
{
    size_t size = strspn(text, NAME_CHARACTERS);
    return size && size <= NAME_MAX_BYTES && !text[size];
}

static inline bool check_name(const char *text, struct err *err)
{
    return is_name(text) ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a name of letters, digits and dashes",
                   text_shown(slice_of(text)).text);
}
