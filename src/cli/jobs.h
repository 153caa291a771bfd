/* jobs.h: the verbs of `trainyard jobs` that have files of their own. */
#pragma once
#include "cli/command.h"

extern const struct command jobs_submit_command, jobs_replay_command, jobs_queue_command,
    jobs_metrics_command;
