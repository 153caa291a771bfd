/* tuning_space.h: the ranges over which each built-in algorithm is tuned. */
#pragma once
#include "base/json.h"
#include "engine/train/settings.h"

/* A new array of ParameterSpecs. A flag that `fixed` sets is not tuned, and one among `given`, an
 * array of ParameterSpecs or NULL, has that range instead. With `auto`, the algorithm is itself a
 * parameter, on which the others depend. Fails with INVALID_ARGUMENT. */
MUST_USE json_t *tuning_space_new(const struct train_settings *fixed, json_t *given,
                                  struct err *err);
