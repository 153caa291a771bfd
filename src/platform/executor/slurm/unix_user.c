#include "platform/executor/slurm/unix_user.h"

#include <errno.h>
#include <pwd.h>
#include <unistd.h>

#include "base/text.h"

/* By its name, or without one by this process's id. */
static bool look_up(struct arena *arena, const char *name, struct unix_user *user, struct err *err)
{
    char room[16 * KIB];
    struct passwd entry, *found = NULL;
    int failure = name ? getpwnam_r(name, &entry, room, sizeof room, &found)
                       : getpwuid_r(geteuid(), &entry, room, sizeof room, &found);
    if (failure && failure != ENOENT)
        return err_set(err, ERR_UNAVAILABLE, "Unix users cannot be looked up: %s",
                       strerror(failure));
    if (!found)
        return name ? err_set(err, ERR_FAILED_PRECONDITION, "there is no Unix user \"%s\"",
                              text_shown(slice_of(name)).text)
                    : err_set(err, ERR_FAILED_PRECONDITION, "the server's Unix user has no name");
    *user = (struct unix_user){arena_copy(arena, slice_of(entry.pw_name)).data,
                               arena_copy(arena, slice_of(entry.pw_dir)).data, entry.pw_uid,
                               entry.pw_gid};
    return true;
}

bool unix_user_named(struct arena *arena, const char *name, struct unix_user *user, struct err *err)
{
    return look_up(arena, name, user, err);
}

bool unix_user_own(struct arena *arena, struct unix_user *user, struct err *err)
{
    return look_up(arena, NULL, user, err);
}
