/* costs.h: `trainyard usage` and `trainyard budgets`, and a job's cost in its description. */
#pragma once
#include "base/money.h"
#include "cli/command.h"
#include "cli/grid.h"

extern const struct command usage_command, budgets_command;

/* A member that is in millionths, in the object's "currency". */
struct money_text costs_money(const json_t *object, const char *field);

void costs_add_facts(struct grid *grid, const json_t *usage); /* accepts NULL */
