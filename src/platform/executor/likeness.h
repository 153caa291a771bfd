/* likeness.h: whether a standby can run a replica just as a cold start would, as far as their plans
 * tell. What only the replica's files can tell is left to the standby's Python. */
#pragma once
#include "runner/plan.h"

struct standby_facts {
    struct run_plan plan;
    struct words modules;
    struct words variables_read; /* by the interpreter and those modules */
    const char *gangs_folder;    /* what lies in it is shown at the hand-over */
};

/* Each fails with what differs, in words that can follow "since". The first needs no variables. */
MUST_USE bool likeness_of_setting(const struct standby_facts *standby,
                                  const struct run_plan *replica, struct err *why);
MUST_USE bool likeness_of_command(const struct standby_facts *standby,
                                  const struct run_plan *replica, struct err *why);
