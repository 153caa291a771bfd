/* words.h: a list of strings that lives in an arena, and that execve takes as it is.
 * A zeroed list is empty. The strings are borrowed. */
#pragma once
#include "base/arena.h"
#include "base/macros.h"

struct words {
    const char **items; /* once there is one, a NULL follows the last */
    size_t count, capacity;
};

#define WORDS_ADD(arena, list, ...)                                                                \
    words_add_each(arena, list, (const char *const[]){__VA_ARGS__, NULL})

void words_add(struct arena *arena, struct words *list, const char *word);
/* Adds those before the first NULL. Accepts NULL, as the items of an empty list may be. */
void words_add_each(struct arena *arena, struct words *list, const char *const *words);
bool words_have(const struct words *list, const char *word);
const char *words_join(struct arena *arena, const struct words *list, const char *separator);

PRINTF_LIKE(2) const char *word_format(struct arena *arena, const char *format, ...);
