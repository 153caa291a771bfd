/* outpost.h: `trainyard outpost`. */
#pragma once
#include "cli/command.h"

extern const struct command outpost_command;
