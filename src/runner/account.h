/* account.h: whom an image's USER stands for, by the image's own passwd and group files. */
#pragma once
#include <sys/types.h>

#include "base/err.h"
#include "runner/words.h"

#define ACCOUNT_MAX_GROUPS 64

struct account {
    uid_t uid;
    gid_t gid, groups[ACCOUNT_MAX_GROUPS];
    size_t group_count;
    const char *home;
};

/* `user` is "" for root, or USER[:GROUP] by name or number. `etc` holds the files, if there are
 * any.
 */
MUST_USE bool account_find(struct arena *arena, const char *etc, const char *user,
                           struct account *account, struct err *err);
