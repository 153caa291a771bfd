/* attendant.h: the runner's verb `attend`, which owns a command of the server's own, such as srun.
 *
 *     trainyard-runner attend STEM PROGRAM ARGUMENT...
 *
 * It outlives the server, holds the claim (claim.h) while the command runs, and records its end.
 * The command has its standard input and its variables, and prints into STEM.log. A request on the
 * FIFO gives it that long to end by itself, before SIGTERM and then SIGKILL. */
#pragma once
#include "runner/protocol.h"

#define ATTENDANT_NEWS_FD LISTENER_FD /* an eventfd, which it raises once the end is recorded */

int attendant_main(const char *stem, char **command);
