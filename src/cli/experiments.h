/* experiments.h: `trainyard experiments`. */
#pragma once
#include "cli/command.h"

extern const struct command experiments_command;
