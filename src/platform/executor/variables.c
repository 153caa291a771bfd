#include "platform/executor/variables.h"

static const char **find(const struct words *list, const char *name, size_t size)
{
    for (size_t i = 0; i < list->count; i++)
        if (strncmp(list->items[i], name, size) == 0 && list->items[i][size] == '=')
            return &list->items[i];
    return NULL;
}

static void put(struct arena *arena, struct words *list, size_t searched, const char *assignment)
{
    const char **old =
        find(&(struct words){list->items, searched}, assignment, strcspn(assignment, "="));
    if (old)
        *old = assignment;
    else
        words_add(arena, list, assignment);
}

void variables_set(struct arena *arena, struct words *list, const char *name, const char *value)
{
    put(arena, list, list->count, word_format(arena, "%s=%s", name, value));
}

void variables_set_all(struct arena *arena, struct words *list, const struct words *others)
{
    /* The others cannot repeat each other, so only those that were here before are searched. */
    size_t count = list->count;
    for (size_t i = 0; i < others->count; i++)
        put(arena, list, count, others->items[i]);
}

const char *variables_get(const struct words *list, const char *name)
{
    const char **found = find(list, name, strlen(name));
    return found ? *found + strlen(name) + 1 : NULL;
}

void words_add_strings(struct arena *arena, struct words *list, const json_t *strings)
{
    for (size_t i = 0; i < json_array_size(strings); i++)
        words_add(arena, list, json_string_value(json_array_get(strings, i)));
}
