/* lineage.h: `trainyard lineage`. */
#pragma once
#include "cli/command.h"

extern const struct command lineage_command;
