/* slurm_task.h: `trainyard slurm-task`. */
#pragma once
#include "cli/command.h"

extern const struct command slurm_task_command;
