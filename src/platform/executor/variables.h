/* variables.h: a list of NAME=VALUE in which each name appears once. */
#pragma once
#include "base/json.h"
#include "runner/words.h"

void variables_set(struct arena *arena, struct words *list, const char *name, const char *value);
void variables_set_all(struct arena *arena, struct words *list, const struct words *others);
const char *variables_get(const struct words *list, const char *name); /* or NULL */

void words_add_strings(struct arena *arena, struct words *list, const json_t *strings);
