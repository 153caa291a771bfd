/* quotas.h: `trainyard quotas`. */
#pragma once
#include "cli/command.h"

extern const struct command quotas_command;
