/* commands.h: the commands for KFP pipelines. */
#pragma once
#include "cli/command.h"

extern const struct command pipelines_command, run_component_command;
extern const struct command schedules_command; /* a verb of the first */
