/* warm_start.h: the init process's part in a standby: its Python, from the imports until it is
 * given a replica's command. See standby.h, and src/standby for the other end. */
#pragma once
#include "runner/steps.h"

/* Where a standby's sandbox shows our two files. */
#define STANDBY_FOLDER "/run/standby"
#define STANDBY_SCRIPT STANDBY_FOLDER "/standby.py"
#define STANDBY_WITNESS STANDBY_FOLDER "/witness.so"

struct warm_python {
    pid_t pid; /* 0 if there is none */
    int channel, notes;
    struct words env; /* what it was started with */
};

/* Returns once a replica has come, whose plan is then the one in `s`. */
MUST_USE bool warm_python_wait(struct steps *s, struct warm_python *python, struct err *err);

/* Once the replica's files are in place. Either the Python runs its command, or it is gone and the
 * log says why. */
bool warm_python_run(struct steps *s, struct warm_python *python);
