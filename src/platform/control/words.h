/* words.h: enums are stored as words, so that their numbers are free to change. */
#pragma once
#include <string.h>

#include "base/macros.h"

/* The word's place in the array `words`, or 0 if it has none. */
#define WORD_INDEX(words, word) word_index(words, COUNT_OF(words), word)

static inline unsigned word_index(const char *const *words, size_t count, const char *word)
{
    for (unsigned i = 0; i < count; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return 0;
}
