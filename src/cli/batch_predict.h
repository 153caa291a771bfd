/* batch_predict.h: the verb of `trainyard models` that starts a BatchPredictionJob. */
#pragma once
#include "cli/command.h"

extern const struct command batch_predict_command;
