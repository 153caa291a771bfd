/* draft.h: turns a gang's order into the record of the sruns that are to run it. */
#pragma once
#include "platform/executor/slurm/slurm.h"

/* Adds to `record`: {name, user, grace_seconds, sruns: [{arguments, posts, wishes, holder, cpus}]}.
 *
 * An srun's tasks are its `posts`, in that order. `wishes` are options for a first try, and only a
 * step has a `holder`, of whose CPUs it takes `cpus`. */
MUST_USE bool draft_gang(struct slurm *s, const struct cluster_order *order, json_t *record,
                         struct err *err);
