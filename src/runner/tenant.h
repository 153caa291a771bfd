/* tenant.h: the runner's part inside a container. See keeper.h.
 *
 * The container's first process stays its root. It starts the init process, which becomes the
 * image's USER. Once that has ended it gives what was written in /gcs to the owner of /gcs, who is
 * the server's user on the host, and says whether the memory limit was met. */
#pragma once
#include "runner/plan.h"

int tenant_main(const char *pod_door); /* the runner's verb `lodge`, or with NULL `enter` */

/* For the init process, once it has the job's variables: takes on the image's ENV, USER and
 * WORKDIR. `inherited` are the variables that the container was started with. */
MUST_USE bool tenant_settle(struct arena *arena, const struct run_plan *plan, char **inherited,
                            struct err *err);
