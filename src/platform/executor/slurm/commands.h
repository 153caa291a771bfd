/* commands.h: running Slurm's commands, with no shell, as the server's Unix user or as another.
 *
 * A server that is root becomes the other with setpriv, and any other server with sudo. Of the
 * server's variables they get only the few that they need. */
#pragma once
#include "platform/executor/slurm/config.h"
#include "platform/executor/slurm/replies.h"
#include "runner/words.h"

#define COMMAND_SECONDS 15 /* Slurm's own patience is 10 s by default */

struct slurm_command {
    const char *name;
    struct words argv, env;
    const char *input; /* may be NULL */
    double seconds;
};

/* Starts the command line of one such as squeue. `unix_user` may be NULL, for the server's own. */
MUST_USE bool command_begin(struct arena *arena, const struct slurm_config *config,
                            const char *name, const char *unix_user, struct slurm_command *command,
                            struct err *err);

/* Appends what it prints to `output`, which may be NULL. It fails with UNAVAILABLE if slurmctld
 * does not answer, RESOURCE_EXHAUSTED if it takes no more, and else FAILED_PRECONDITION. */
MUST_USE bool command_run(const struct slurm_command *command, struct buf *output, struct err *err);

/* A new descriptor of a file in memory that holds the text, or -1. */
int command_input(const char *text, struct err *err);

/* Fills in the error that a command's story amounts to, with one of those codes. */
void command_explain(const struct story *story, struct err *err);
