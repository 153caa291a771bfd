/* tensorboard.h: Tensorboards, and the experiments, runs and time series inside them.
 *
 *     projects/1/locations/L/tensorboards/B/experiments/E/runs/R/timeSeries/S
 *
 * Each is a resource (db/resources.h). A time series owns one series (db/series.h), whose key is
 * its "valueType".
 *
 * Invariants:
 *  1. A location has at most one default Tensorboard.
 *  2. No two runs of an experiment, and no two time series of a run, share a display name.
 *
 * Threads: any, inside a transaction. */
#pragma once
#include "base/file.h"
#include "platform/db/series.h"

#define SCALAR_TYPE "SCALAR"

/* Completes any of the four just after resource_insert, or refuses it. It must be stored again. */
MUST_USE bool tensorboard_admit(struct txn *t, json_t *resource, struct err *err);
/* Keeps the invariants when an update is about to be stored, or refuses it. */
MUST_USE bool tensorboard_revise(struct txn *t, const json_t *updated, struct err *err);
/* Stores and admits any of the four under its "name". Fails with NOT_FOUND without its parent. */
MUST_USE bool tensorboard_insert(struct txn *t, json_t *resource, struct err *err);

/* Whether `name` is an existing Tensorboard, or something in one, in the location of `beside`. */
bool tensorboard_is_beside(struct txn *t, const char *name, const char *beside);

/* These find what they name, or else make it. */

/* The default one of the location that `resource` lies in. */
MUST_USE bool tensorboard_ensure_default(struct txn *t, const char *resource, struct path *name,
                                         struct err *err);
/* Takes `fields`, which are for one that is made. */
MUST_USE bool tensorboard_ensure(struct txn *t, const char *name, json_t *fields, struct err *err);
/* The run of an experiment that has this display name. */
MUST_USE bool tensorboard_ensure_run(struct txn *t, const char *experiment, const char *title,
                                     struct path *name, struct err *err);
/* The id of the series of a run's scalars with that display name, or 0 on failure. */
MUST_USE int64_t tensorboard_ensure_scalars(struct txn *t, const char *run, const char *tag,
                                            struct err *err);

int64_t tensorboard_find_scalars(struct txn *t, const char *run, const char *tag); /* or 0 */
struct cursor tensorboard_list_scalars(struct txn *t, const char *run); /* id and tag, by tag */
int64_t tensorboard_count_runs(struct txn *t, const char *tensorboard);
