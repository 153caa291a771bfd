/* model_client.h: finding a model, or one of its versions, from what a user typed. */
#pragma once
#include "cli/resource_client.h"

/* `word` is a full name, an id or a display name, and then perhaps @NUMBER or @ALIAS; without that
 * it means the default version. Returns a new Model, whose "name" has no @. */
MUST_USE json_t *model_client_get(struct remote *r, const char *word, struct err *err);

/* Whether `word`, which gave `model`, named a version of it. */
bool model_word_has_version(const char *word, const json_t *model);
