/* unix_user.h: the accounts of this machine, which Slurm's nodes share. */
#pragma once
#include <sys/types.h>

#include "base/arena.h"
#include "base/err.h"

struct unix_user {
    const char *name, *home;
    uid_t uid;
    gid_t gid;
};

/* Both fail with FAILED_PRECONDITION, or with UNAVAILABLE if the directory does not answer. */
MUST_USE bool unix_user_named(struct arena *arena, const char *name, struct unix_user *user,
                              struct err *err);
MUST_USE bool unix_user_own(struct arena *arena, struct unix_user *user, struct err *err);
