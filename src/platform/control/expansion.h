/* expansion.h: $(NAME) in commands and variables, as Kubernetes expands it.
 *
 * A name that is not set stays as it was written, $$ becomes $, and what is put in is not expanded
 * again. */
#pragma once
#include "base/json.h"

/* Appends to `out`. `variables` is an object of strings. Takes time in proportion to the texts. */
void expansion_apply(struct slice text, const json_t *variables, struct buf *out);
