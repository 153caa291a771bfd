#include "runner/words.h"

#include <stdarg.h>
#include <stdio.h>

void words_add(struct arena *arena, struct words *list, const char *word)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = MAX(16, 2 * list->capacity);
        const char **items = arena_alloc(arena, list->capacity * sizeof *items);
        if (list->count)
            memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
    }
    list->items[list->count++] = word;
}

void words_add_each(struct arena *arena, struct words *list, const char *const *words)
{
    for (; words && *words; words++)
        words_add(arena, list, *words);
}

bool words_have(const struct words *list, const char *word)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], word) == 0)
            return true;
    return false;
}

const char *words_join(struct arena *arena, const struct words *list, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(separator) + strlen(list->items[i]);
    char *text = arena_alloc(arena, size), *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
    return text;
}

const char *word_format(struct arena *arena, const char *format, ...)
{
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(args);
    return text;
}
