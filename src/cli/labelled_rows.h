/* labelled_rows.h: a user's table as the bounded JSON that a rollout takes (rollout/plan.h). */
#pragma once
#include "base/json.h"
#include "engine/data/read/dialect.h"

/* `ignore` is a list like a,b, or NULL. Of a table that is too large it takes a seeded sample, and
 * says so. */
MUST_USE json_t *labelled_rows_read(const char *data, const char *target, const char *ignore,
                                    const struct read_options *options, struct err *err);
