/* outpost.h: `trainyard outpost` and `trainyard porter`, which nodes run. */
#pragma once
#include "cli/command.h"

extern const struct command outpost_command, porter_command;
