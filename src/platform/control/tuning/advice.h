/* advice.h: the questions that a study puts to tune/, in terms of Google's messages.
 *
 * `trials` is an array of Trials, oldest first. One whose parameters are not all set is passed
 * over. Threads: any but the control loop, and in no write transaction, as an answer can take a
 * second. */
#pragma once
#include "platform/control/tuning/study.h"

/* A new array of up to `wanted` lists of parameters, which is shorter only if no point is left.
 * Each has the values in `pinned`, which is a list of parameters too, or NULL. */
MUST_USE json_t *advice_suggest(const struct study *s, const json_t *trials, const json_t *pinned,
                                size_t wanted, struct err *err);

/* A new array of the best trial, the earliest if several tie, or with several metrics of those on
 * the Pareto front. It is empty if none is feasible. */
json_t *advice_optimal(const struct study *s, const json_t *trials);

/* Whether the study's rule would stop a trial with those measurements. `finished` has an array of
 * measurements for each trial that it is compared with. */
bool advice_should_stop(const struct study *s, const json_t *measurements, const json_t *finished);

uint64_t advice_seed(const json_t *resource); /* by its label trainyard-seed, or else its name */
