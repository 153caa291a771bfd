/* expansion.h: $(NAME) in commands and variables, as Kubernetes expands it.
 *
 * A name that is not set stays as it was written, $$ becomes $, and what is put in is not expanded
 * again. */
#pragma once
#include "platform/control/roster.h"

/* Appends to `out`. `variables` is an object of strings. Takes time in proportion to the texts. */
void expansion_apply(struct slice text, const json_t *variables, struct buf *out);
/* Appends what expands to just `text`. */
void expansion_add_text(struct buf *out, struct slice text);

/* Adds the "env" of `container` to `variables`, in order, and gives the replica those, with the
 * container's "command" and "args", all expanded. Fails with INVALID_ARGUMENT past the limits. */
MUST_USE bool expansion_fill(const json_t *container, json_t *variables, struct roster *roster,
                             struct replica_plan *replica, struct err *err);
