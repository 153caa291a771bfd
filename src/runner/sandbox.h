/* sandbox.h: turns the calling process into a stage's init process, under bubblewrap if the plan
 * names it. */
#pragma once
#include "runner/plan.h"

#define HOSTNAME_VARIABLE "TRAINYARD_HOSTNAME" /* with which a replica asks for a name */

/* Returns only if it fails. */
void sandbox_exec(struct arena *arena, const struct run_plan *plan, bool is_build, struct err *err);

/* Adds what every sandbox has, so that trying one out tells whether a job's can be made. After the
 * options, the runner is at SANDBOX_RUNNER. */
#define SANDBOX_RUNNER "/run/trainyard-runner"
#define SANDBOX_OWN_NETWORK "--unshare-net" /* one more option, which leaves only loopback */
void sandbox_add_basics(struct arena *arena, struct words *args, const char *runner,
                        bool needs_user_namespace);
