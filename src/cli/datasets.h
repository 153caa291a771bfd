/* datasets.h: `trainyard datasets`, and its verb that needs no server. */
#pragma once
#include "cli/command.h"

extern const struct command datasets_command, datasets_split_command;
