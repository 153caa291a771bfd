/* porter.h: the process that gives a replica the buckets that its machine lacks.
 *
 * The replica's runner starts it, and waits for it at both ends (runner/portage.h). It either
 * stages them, in (intake.h) and out (outflow.h), or has a FUSE client mount them (mount.h). Both
 * go through the server, with the attempt's own credential. That dies with the attempt, so a
 * replica that was given up for dead can store nothing more.
 *
 * All that it does may be cut off at any moment. */
#pragma once
#include "base/err.h"

/* Returns only if it cannot begin. What goes wrong later is told to the runner. */
void porter_run(const char *stem, struct err *err);
