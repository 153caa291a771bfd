/* secrets.h: `trainyard secrets` and `trainyard network`, which say what a project's jobs get. */
#pragma once
#include "cli/command.h"

extern const struct command secrets_command, network_command;

/* A flag's `parse` for VARIABLE=SECRET, or for a name that is both. It adds the variable, with its
 * reference, as flag_parse_pair does. */
bool flag_parse_secret(void *field, const char *text, struct err *err);
