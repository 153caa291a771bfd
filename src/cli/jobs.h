/* jobs.h: the verbs of `trainyard jobs` that start one. */
#pragma once
#include "cli/command.h"

extern const struct command jobs_submit_command, jobs_replay_command;
